#include "proto/request.h"

#include "proto/limits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum request_tag {
	REQUEST_TAG_KIND = 1,
	REQUEST_TAG_COMPILER = 2,
	REQUEST_TAG_CWD = 3,
	REQUEST_TAG_NAME = 4,
	REQUEST_TAG_SOURCE = 5,
	REQUEST_TAG_OPTION = 6,
	REQUEST_TAG_EXPRESSION = 7,
	REQUEST_TAG_ITEM = 8,
	REQUEST_TAG_PWD = 9,
	REQUEST_TAG_VARIABLE = 10,
};

enum item_tag {
	ITEM_TAG_NAME = 1,
	ITEM_TAG_TYPE = 2,
	ITEM_TAG_DATA = 3,
};

const struct request_type request_types[REQUEST_KIND_END] = {
	[0] = { "", "input" },
	[REQUEST_COMPILE] = { "compile", "in-memory header", .has_source = true },
	[REQUEST_LINK] = { "link", "link input", .links = true },
	[REQUEST_LINK_STEP] = { "link-step", "link input", .links = true, .is_step = true },
	[REQUEST_IR_COMPILE] = { "ir-compile", "module" },
	[REQUEST_IR_VERIFY] = { "ir-verify", "module", .is_step = true },
	[REQUEST_RUN_DRIVER] = { "nvcc", "input", .client_made = true },
	[REQUEST_RUN_ASSEMBLER] = { "ptxas", "input", .client_made = true },
	[REQUEST_RUN_HOST] = { "hostcc", "input", .client_made = true },
	[REQUEST_ADAPTER] = { "", "input", .client_made = true },
	[REQUEST_ADAPTER_FILE] = { "", "input", .client_made = true },
	[REQUEST_RUN_TILE_ASSEMBLER] = { "tileiras", "input", .client_made = true },
};

enum request_kind request_kind_labelled(const char *label)
{
	for (int kind = 0; kind < REQUEST_KIND_END; kind++)
		if (strcmp(request_types[kind].label, label) == 0)
			return (enum request_kind)kind;
	return REQUEST_ADAPTER;
}

struct span request_label(const struct request *request)
{
	const char *dash = strrchr(request->compiler, '-');

	if (*request_type(request)->label || !dash)
		return span_of_text(request_type(request)->label);
	return span_of(request->compiler, (size_t)(dash - request->compiler));
}

static int check_count(size_t count, size_t limit, const char *what, struct why *why)
{
	if (count <= limit)
		return 0;
	return why_set(why, -E2BIG, "%zu %ss are over the limit of %zu", count, what, limit);
}

static int check_counts(const struct request *request, struct why *why)
{
	bool compile = request->kind == REQUEST_COMPILE;

	if (check_count(request->option_count, LIMIT_OPTIONS, "option", why) ||
	    check_count(request->name_count, LIMIT_NAMES, "name expression", why) ||
	    check_count(request->variable_count, LIMIT_OPTIONS, "variable", why) ||
	    check_count(request->item_count, compile ? LIMIT_HEADERS : LIMIT_INPUTS,
			request_type(request)->item, why))
		return -E2BIG;
	return 0;
}

struct tally {
	size_t total;
	struct why *why;
	int status;
};

static void tally_add(struct tally *tally, size_t len, size_t limit, const char *what)
{
	if (len > limit && tally->status == 0)
		tally->status =
			why_set(tally->why, -E2BIG, "%s of %zu bytes is over the limit of %zu MiB",
				what, len, limit / MIB);
	tally->total += len + (size_t)2 * FIELD_HEADER_SIZE;
}

int request_check_limits(const struct request *request, struct why *why)
{
	struct tally tally = { .why = why, .status = check_counts(request, why) };
	bool compile = request->kind == REQUEST_COMPILE;

	if (tally.status < 0)
		return tally.status;
	tally_add(&tally, span_of_text(request->source).len, LIMIT_SOURCE, "a source");
	tally_add(&tally, span_of_text(request->name).len, LIMIT_TEXT, "a program name");
	for (size_t i = 0; i < request->option_count; i++)
		tally_add(&tally, strlen(request->options[i]), LIMIT_TEXT, "an option");
	for (size_t i = 0; i < request->name_count; i++)
		tally_add(&tally, strlen(request->names[i]), LIMIT_TEXT, "a name expression");
	for (size_t i = 0; i < request->variable_count; i++)
		tally_add(&tally, strlen(request->variables[i]), LIMIT_TEXT, "a variable");
	for (size_t i = 0; i < request->item_count; i++) {
		const struct request_item *item = &request->items[i];
		tally_add(&tally, span_of_text(item->name).len, LIMIT_TEXT, "a name");
		tally_add(&tally, item->data.len, compile ? LIMIT_HEADER : LIMIT_REQUEST,
			  compile			 ? "a header"
			  : request_type(request)->links ? "a link input"
							 : "an input");
	}
	tally_add(&tally, tally.total, LIMIT_REQUEST, "a request");
	return tally.status;
}

size_t request_header_bytes(const struct request *request)
{
	size_t total = 0;

	for (size_t i = 0; i < request->item_count; i++)
		total += request->items[i].data.len;
	return total;
}

void request_encode(const struct request *request, struct buf *out)
{
	field_put_number(out, REQUEST_TAG_KIND, request->kind);
	field_put_text(out, REQUEST_TAG_COMPILER, request->compiler);
	field_put_text(out, REQUEST_TAG_CWD, request->cwd);
	field_put_text(out, REQUEST_TAG_PWD, request->pwd);
	field_put_text(out, REQUEST_TAG_NAME, request->name);
	field_put_text(out, REQUEST_TAG_SOURCE, request->source);
	for (size_t i = 0; i < request->option_count; i++)
		field_put_text(out, REQUEST_TAG_OPTION, request->options[i]);
	for (size_t i = 0; i < request->name_count; i++)
		field_put_text(out, REQUEST_TAG_EXPRESSION, request->names[i]);
	for (size_t i = 0; i < request->variable_count; i++)
		field_put_text(out, REQUEST_TAG_VARIABLE, request->variables[i]);
	for (size_t i = 0; i < request->item_count; i++) {
		const struct request_item *item = &request->items[i];
		size_t opened = field_open(out, REQUEST_TAG_ITEM);
		field_put_text(out, ITEM_TAG_NAME, item->name);
		if (request->kind != REQUEST_COMPILE)
			field_put_number(out, ITEM_TAG_TYPE, item->type);
		field_put_terminated(out, ITEM_TAG_DATA, item->data);
		field_close(out, opened);
	}
}

static bool decode_item(struct request_item *item, struct span bytes, bool needs_name)
{
	struct reader reader = reader_of(bytes);
	struct field field;

	*item = (struct request_item){ 0 };
	while (field_next(&reader, &field)) {
		if (field.tag == ITEM_TAG_NAME)
			item->name = field_text(&reader, &field);
		else if (field.tag == ITEM_TAG_TYPE)
			item->type = (uint32_t)field_number(&reader, &field);
		else if (field.tag == ITEM_TAG_DATA)
			item->data = field_terminated(&reader, &field);
		else
			return false;
	}
	return !reader.bad && item->data.data && (item->name || !needs_name);
}

/* Fills in the fields, given the kind and the counts. */
static bool decode_fields(struct request *request, struct span bytes)
{
	struct request_item *item = request->arrays;
	const char **option = (const char **)(item + request->item_count);
	const char **name = option + request->option_count;
	const char **variable = name + request->name_count;
	const char **texts[] = {
		[REQUEST_TAG_COMPILER] = &request->compiler,
		[REQUEST_TAG_CWD] = &request->cwd,
		[REQUEST_TAG_PWD] = &request->pwd,
		[REQUEST_TAG_NAME] = &request->name,
		[REQUEST_TAG_SOURCE] = &request->source,
		[REQUEST_TAG_OPTION] = option,
		[REQUEST_TAG_EXPRESSION] = name,
		[REQUEST_TAG_VARIABLE] = variable,
	};
	struct reader reader = reader_of(bytes);
	struct field field;

	request->items = item;
	request->options = option;
	request->names = name;
	request->variables = variable;
	while (field_next(&reader, &field)) {
		if (field.tag == REQUEST_TAG_ITEM)
			reader.bad |=
				!decode_item(item++, field.value, request->kind == REQUEST_COMPILE);
		else if (field.tag < COUNT_OF(texts) && texts[field.tag])
			*texts[field.tag] = field_text(&reader, &field);
		else
			reader.bad |= field.tag != REQUEST_TAG_KIND;
		/* These may come again, each time for the next place. */
		if (field.tag == REQUEST_TAG_OPTION || field.tag == REQUEST_TAG_EXPRESSION ||
		    field.tag == REQUEST_TAG_VARIABLE)
			texts[field.tag]++;
	}
	return !reader.bad && request->compiler && request->cwd &&
	       (request_type(request)->client_made || !request->variable_count) &&
	       request_type(request)->has_source == (request->source != NULL);
}

int request_decode(struct request *request, struct span bytes, struct why *why)
{
	uint64_t kind = fields_number(bytes, REQUEST_TAG_KIND, 0);

	*request =
		(struct request){ .kind = kind < REQUEST_KIND_END ? (enum request_kind)kind : 0 };
	if (!request->kind)
		return why_set(why, -EBADMSG, "the request is of no known kind");
	request->option_count = fields_count(bytes, REQUEST_TAG_OPTION);
	request->name_count = fields_count(bytes, REQUEST_TAG_EXPRESSION);
	request->variable_count = fields_count(bytes, REQUEST_TAG_VARIABLE);
	request->item_count = fields_count(bytes, REQUEST_TAG_ITEM);
	int r = check_counts(request, why);
	if (r < 0)
		return r;

	size_t texts = request->option_count + request->name_count + request->variable_count;
	request->arrays = malloc(request->item_count * sizeof(struct request_item) +
				 (texts + 1) * sizeof(char *));
	if (!request->arrays)
		return why_set(why, -ENOMEM, "out of memory");
	if (decode_fields(request, bytes))
		r = request_check_limits(request, why);
	else
		r = why_set(why, -EBADMSG, "the request is malformed");
	if (r < 0)
		request_deinit(request);
	return r;
}

void request_deinit(struct request *request)
{
	free(request->arrays);
	*request = (struct request){ 0 };
}
