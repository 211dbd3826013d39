#include "proto/result.h"

#include <errno.h>

enum file_tag {
	FILE_TAG_NAME = 1,
	FILE_TAG_FLAGS = 2,
	FILE_TAG_DATA = 3,
};

void result_begin_client_made(struct buf *out, int status, uint64_t micros)
{
	field_put(out, RESULT_TAG_CLIENT_MADE, span_of("", 0));
	field_put_number(out, RESULT_TAG_STATUS, (uint64_t)status);
	field_put_number(out, RESULT_TAG_MICROS, micros);
}

void result_put_file(struct buf *out, const struct result_file *file)
{
	size_t opened = field_open(out, RESULT_TAG_FILE);

	field_put_text(out, FILE_TAG_NAME, file->name);
	field_put_number(out, FILE_TAG_FLAGS, file->flags);
	field_put(out, FILE_TAG_DATA, file->data);
	field_close(out, opened);
}

static bool decode_file(struct result_file *file, struct span fields)
{
	file->name = fields_text(fields, FILE_TAG_NAME);
	file->flags = (unsigned)fields_number(fields, FILE_TAG_FLAGS, 0);
	return fields_find(fields, FILE_TAG_DATA, &file->data) && file->name;
}

bool result_next_file(struct reader *reader, struct result_file *file)
{
	struct field field;

	while (field_next(reader, &field))
		if (field.tag == RESULT_TAG_FILE)
			return decode_file(file, field.value);
	return false;
}

static void decode_part(struct result *result, struct reader *reader, const struct field *field)
{
	uint32_t part = field->tag - RESULT_TAG_PART;
	uint32_t failed_part = field->tag - RESULT_TAG_PART_STATUS;

	if (field->tag >= RESULT_TAG_PART && part < PART_COUNT) {
		result->parts[part] = field_terminated(reader, field);
		result->part_status[part] = 0;
	} else if (field->tag >= RESULT_TAG_PART_STATUS && failed_part < PART_COUNT) {
		result->part_status[failed_part] = (int)field_number(reader, field);
	}
}

int result_decode(struct result *result, struct span bytes)
{
	struct reader reader = reader_of(bytes);
	struct field field;
	bool has_status = false;

	*result = (struct result){ .encoded = bytes, .stand_ins = -1 };
	for (int part = 0; part < PART_COUNT; part++) {
		result->parts[part] = span_of("", 0);
		result->part_status[part] = PART_NOT_ASKED;
	}
	while (field_next(&reader, &field)) {
		switch (field.tag) {
		case RESULT_TAG_STATUS:
			result->status = (int)field_number(&reader, &field);
			has_status = true;
			break;
		case RESULT_TAG_MICROS:
			result->micros = field_number(&reader, &field);
			break;
		case RESULT_TAG_RELEASE:
			result->release = (int)field_number(&reader, &field);
			break;
		case RESULT_TAG_STAND_INS:
			result->stand_ins = (int)(field_number(&reader, &field) & INT32_MAX);
			break;
		case RESULT_TAG_STEPS:
			result->steps = (uint32_t)field_number(&reader, &field);
			break;
		case RESULT_TAG_ARCHS:
			result->archs = field_text(&reader, &field);
			break;
		case RESULT_TAG_FILE:
			reader.bad |= !decode_file(&(struct result_file){ 0 }, field.value);
			break;
		case RESULT_TAG_LOWERED:
			if (field.value.len)
				field_text(&reader, &field);
			break;
		default:
			decode_part(result, &reader, &field);
		}
	}
	return reader.bad || !has_status ? -EBADMSG : 0;
}

bool result_equal(struct span a, struct span b)
{
	struct reader first = reader_of(a), second = reader_of(b);
	struct field one, other;

	while (field_next(&first, &one))
		if (!field_next(&second, &other) || one.tag != other.tag ||
		    (one.tag != RESULT_TAG_MICROS && !span_equal(one.value, other.value)))
			return false;
	return !first.bad && a.len == b.len;
}

static const char *next_lowered_name(struct reader *reader)
{
	struct field field;

	while (field_next(reader, &field))
		if (field.tag == RESULT_TAG_LOWERED)
			return field.value.len ? (const char *)field.value.data : NULL;
	return NULL;
}

void result_lowered_names(const struct result *result, const char **names, size_t count)
{
	struct reader reader = reader_of(result->encoded);

	for (size_t i = 0; i < count; i++)
		names[i] = next_lowered_name(&reader);
}
