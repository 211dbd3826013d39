#include "client/cli/util/entries.h"

#include "compiler/demangle.h"
#include "client/gpu/image.h"
#include "client/util/sniff.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

int entries_visit(const char *command, bool (*visit)(void *context, struct span row), void *context)
{
	SCOPED(buf) storage = { 0 };
	char after[24] = "0";
	const char *arguments[] = { after };
	struct command page = { .name = command, .arguments = arguments, .argument_count = 1 };
	struct span reply, row;
	int status = CLI_DONE;

	for (bool more = true; more && (status = cli_ask(&page, &storage, &reply)) == CLI_DONE;) {
		struct reader rows = reader_of(reply);
		more = false;
		while (row_next(&rows, &row) && (more = visit(context, row)))
			snprintf(after, sizeof(after), "%" PRIu64, row_number(row, "number"));
	}
	return status;
}

static int read_request(struct request *request, struct span reply, enum message_tag tag,
			struct why *why)
{
	struct span encoded;

	return fields_find(reply, tag, &encoded) ? request_decode(request, encoded, why) : 0;
}

static struct span terminated(struct whole_entry *entry, struct span bytes)
{
	const char *copy = arena_copy(&entry->arena, bytes);

	return copy ? span_of(copy, bytes.len) : span_of("", 0);
}

static void fill_parts(struct whole_entry *entry)
{
	struct result *result = &entry->result;
	struct reader reader = reader_of(result->encoded);
	SCOPED(buf) log = { 0 };
	struct result_file file;
	struct field field;

	while (field_next(&reader, &field))
		if (field.tag == RESULT_TAG_STDOUT || field.tag == RESULT_TAG_STDERR)
			buf_append(&log, field.value.data, field.value.len);
	result->parts[PART_LOG] = terminated(entry, buf_span(&log));
	for (reader = reader_of(result->encoded); result_next_file(&reader, &file);) {
		cubind_format format = sniff_format(file.data);
		if (format == CUBIND_FORMAT_CUBIN)
			result->parts[PART_CUBIN] = terminated(entry, file.data);
		else if (format == CUBIND_FORMAT_PTX &&
			 memmem(file.data.data, file.data.len, "\n.target ", 9))
			result->parts[PART_PTX] = terminated(entry, file.data);
	}
}

int entry_fetch(struct whole_entry *entry, const char *id, struct why *why)
{
	const char *arguments[] = { id, "whole" };
	struct command command = { .name = "show", .arguments = arguments, .argument_count = 2 };
	struct span reply, result, trace;

	*entry = (struct whole_entry){ 0 };
	int r = rpc_command(&command, &entry->storage, &reply, why);
	if (r != 0)
		return r;
	if (!fields_find(reply, TAG_RESULT, &result) || !fields_find(reply, TAG_ROW, &entry->row) ||
	    !fields_find(reply, TAG_TRACE, &trace) || result_decode(&entry->result, result) < 0 ||
	    trace_decode(&entry->trace, trace) < 0)
		return why_set(why, -EBADMSG, "the daemon sent a malformed entry");
	entry->client_made = fields_count(result, RESULT_TAG_CLIENT_MADE) > 0;
	if (entry->client_made)
		fill_parts(entry);
	entry->roots = roots_read(reply, &entry->arena);
	entry->library = fields_text(reply, TAG_LIBRARY);
	r = read_request(&entry->outline, reply, TAG_OUTLINE, why);
	return r < 0 ? r : read_request(&entry->request, reply, TAG_REQUEST, why);
}

void whole_entry_deinit(struct whole_entry *entry)
{
	request_deinit(&entry->outline);
	request_deinit(&entry->request);
	trace_deinit(&entry->trace);
	buf_deinit(&entry->storage);
	arena_deinit(&entry->arena);
}

const char *entry_spell(struct whole_entry *entry, const char *text)
{
	const char *kept = roots_spell(&entry->roots, text, &entry->arena);

	return kept ? kept : text;
}

const char *entry_part_name(enum result_part part)
{
	static const char *const names[PART_COUNT] = {
		[PART_LOG] = "log",	  [PART_INFO_LOG] = "info-log", [PART_CUBIN] = "cubin",
		[PART_PTX] = "ptx",	  [PART_LTOIR] = "ltoir",	[PART_OPTIXIR] = "optixir",
		[PART_TILEIR] = "tileir",
	};

	return names[part];
}

bool entry_part_is_text(int part)
{
	return part <= PART_INFO_LOG || part == PART_PTX || part == PART_SOURCE;
}

struct span entry_part(struct whole_entry *entry, int part)
{
	if (part == PART_SOURCE)
		return span_of_text(entry->request.source);
	struct span bytes = entry->result.parts[part];
	const char *text = (const char *)bytes.data;
	if (part <= PART_INFO_LOG)
		return span_of_text(entry_spell(entry, text));
	return entry_part_is_text(part) ? span_of_text(text) : bytes;
}

void entry_kernels(const struct whole_entry *entry, struct buf *out)
{
	uint64_t dynamic = fields_number(entry->result.encoded, RESULT_TAG_DYNAMIC_SHARED, 0);
	struct span cubin = entry->result.parts[PART_CUBIN];
	struct why why;

	if (cubin.len && image_cubin_usage(cubin, out, &why) < 0)
		cli_fail("warning: the cubin %s", why.text);
	for (size_t i = 0; i < out->len / sizeof(struct kernel_usage); i++)
		((struct kernel_usage *)out->data)[i].shared_bytes += dynamic;
}

const char *entry_step_state(const struct trace_step *step)
{
	static const char *const names[] = { [PATH_ABSENT] = "absent",
					     [PATH_DIRECTORY] = "directory",
					     [PATH_FILE] = "read",
					     [PATH_UNREAD] = "present",
					     [PATH_DENIED] = "denied" };

	return names[step->kind];
}

const char *entry_directory(const struct whole_entry *entry)
{
	const char *cwd = entry->outline.cwd;

	if (cwd && cwd[0] && !text_starts_with(cwd, ROOT_PREFIX))
		return cwd;
	return entry->roots.count ? entry->roots.at[0] : NULL;
}

void entry_print_padded(const char *text, size_t width)
{
	cli_print_word(stdout, text);
	printf("%*s", strlen(text) < width ? (int)(width - strlen(text)) : 1, "");
}

void entry_print_id(const char *id, size_t width)
{
	char start[SHORT_ID + 1];

	snprintf(start, sizeof(start), "%s", *id ? id : "-");
	entry_print_padded(start, width);
}

void entry_print_name(struct span row)
{
	char readable[DEMANGLED_MAX];

	demangle(readable, row_text(row, "name"));
	cli_print_word(stdout, readable);
}

void entry_print_time(uint64_t seconds)
{
	time_t when = (time_t)seconds;
	char text[32] = "?";
	struct tm local;

	if (localtime_r(&when, &local))
		strftime(text, sizeof(text), "%Y-%m-%d %H:%M", &local);
	fputs(text, stdout);
}

const char **entry_variable_names(struct whole_entry *entry)
{
	const struct request *request = &entry->outline;
	const char **names =
		arena_array(&entry->arena, request->variable_count + 1, sizeof(*names));

	for (size_t i = 0; names && i < request->variable_count; i++)
		names[i] = arena_copy(&entry->arena, span_of(request->variables[i],
							     strcspn(request->variables[i], "=")));
	return entry->arena.failed ? NULL : names;
}

const char **entry_lowered_names(struct whole_entry *entry)
{
	const char **names =
		arena_array(&entry->arena, entry->outline.name_count + 1, sizeof(*names));

	if (names)
		result_lowered_names(&entry->result, names, entry->outline.name_count);
	return names;
}
