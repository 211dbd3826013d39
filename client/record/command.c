#include "client/record/command.h"

#include "client/program/questions.h"
#include "client/record/read.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static bool is_path(const char *text)
{
	return text && text[0] && strlen(text) < PATH_MAX;
}

static bool is_absolute(const char *text)
{
	return is_path(text) && text[0] == '/';
}

static bool parse_file(struct command_file *file, const struct record *record, struct span bytes)
{
	struct span digest;

	*file = (struct command_file){ .path = fields_text(bytes, FILE_TAG_PATH),
				       .mode = (mode_t)fields_number(bytes, FILE_TAG_MODE, 0),
				       .target = fields_text(bytes, FILE_TAG_TARGET),
				       .size = fields_number(bytes, FILE_TAG_SIZE, 0),
				       .time = (int64_t)fields_number(bytes, FILE_TAG_TIME, 0),
				       .is_installed =
					       fields_number(bytes, FILE_TAG_INSTALLED, 0) != 0 };
	if (fields_find(bytes, FILE_TAG_DIGEST, &digest)) {
		if (digest.len != DIGEST_SIZE)
			return false;
		file->contents = record_blob(record, digest.data);
	}
	return is_absolute(file->path) &&
	       (S_ISLNK(file->mode) ? is_path(file->target)
				    : S_ISREG(file->mode) || S_ISDIR(file->mode));
}

static bool parse_condition(struct command_condition *condition, struct reader *reader,
			    struct field field)
{
	if (field.value.len <= DIGEST_SIZE)
		return false;
	condition->digest = field.value.data;
	field.value = span_of(field.value.data + DIGEST_SIZE, field.value.len - DIGEST_SIZE);
	condition->question = field_text(reader, &field);
	return question_is_of_process(condition->question);
}

static bool parse_lists(struct record_command *command, const struct record *record,
			struct span bytes)
{
	const char **argument = command->arguments, **variable = command->variables;
	struct reader reader = reader_of(bytes);
	struct field field;
	bool sound = true;

	while (sound && field_next(&reader, &field)) {
		if (field.tag == COMMAND_TAG_ARGUMENT)
			*argument++ = field_text(&reader, &field);
		else if (field.tag == COMMAND_TAG_VARIABLE)
			*variable++ = field_text(&reader, &field);
		else if (field.tag == COMMAND_TAG_CONDITION)
			sound = parse_condition(&command->conditions[command->condition_count++],
						&reader, field);
		else if (field.tag == COMMAND_TAG_FILE)
			sound = parse_file(&command->files[command->file_count++], record,
					   field.value);
	}
	return sound && !reader.bad;
}

int command_parse(struct record_command **out, struct record *record, struct span bytes)
{
	struct arena *arena = &record->arena;
	struct record_command command = {
		.program = fields_text(bytes, COMMAND_TAG_PROGRAM),
		.cwd = fields_text(bytes, COMMAND_TAG_CWD),
		.arguments = arena_array(arena, fields_count(bytes, COMMAND_TAG_ARGUMENT) + 1,
					 sizeof(char *)),
		.variables = arena_array(arena, fields_count(bytes, COMMAND_TAG_VARIABLE) + 1,
					 sizeof(char *)),
		.conditions = arena_array(arena, fields_count(bytes, COMMAND_TAG_CONDITION),
					  sizeof(struct command_condition)),
		.files = arena_array(arena, fields_count(bytes, COMMAND_TAG_FILE),
				     sizeof(struct command_file)),
		.micros = (uint32_t)fields_number(bytes, COMMAND_TAG_MICROS, 0),
		.failed = fields_number(bytes, COMMAND_TAG_STATUS, 0) != 0,
	};

	*out = NULL;
	if (arena->failed)
		return -ENOMEM;
	if (!parse_lists(&command, record, bytes) || !command.arguments[0] ||
	    !is_absolute(command.cwd) || !is_path(command.program) || !strchr(command.program, '/'))
		return -EBADMSG;
	command.compiler = compiler_run_as(basename(command.program));
	if (command.compiler)
		*out = ARENA_NEW(arena, command);
	return arena->failed ? -ENOMEM : 0;
}

struct request command_options(const struct record_command *command)
{
	struct request request = { .kind = compiler_first_kind(command->compiler),
				   .options = command->arguments + 1 };

	while (request.options[request.option_count])
		request.option_count++;
	return request;
}
