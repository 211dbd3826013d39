#include "client/ahead/hint.h"

#include "client/rpc/connect.h"
#include "proto/row.h"

#include <unistd.h>

bool ahead_ask(const char *name, struct span fields, struct buf *storage, struct span *reply)
{
	SCOPED(buf) data = { 0 };
	struct why ignored;

	rpc_put_service(&data);
	buf_append(&data, fields.data, fields.len);
	struct command command = { name, .data = buf_span(&data),
				   .connect_flags = CONNECT_NO_START };
	return !data.failed && rpc_command(&command, storage, reply, &ignored) == 0;
}

static void set_roots(struct hint *hint, struct span fields)
{
	struct roots roots = roots_read(fields, &hint->arena);
	struct paths *paths = &hint->paths;

	*paths = (struct paths){ .arena = &hint->arena };
	paths->roots = arena_array(&hint->arena, roots.count + 1, sizeof(*paths->roots));
	for (size_t i = 0; paths->roots && i < roots.count; i++)
		paths->roots[paths->root_count++] = span_of_text(roots.at[i]);
	/* The service's own working directory then stands in. */
	if (paths->root_count && (!roots.at[0] || access(roots.at[0], F_OK) < 0))
		paths->roots[0] = span_of_text(
			arena_text(&hint->arena, getcwd((char[PATH_MAX]){ 0 }, PATH_MAX)));
}

bool hint_fetch(struct hint *hint, struct span entry)
{
	SCOPED(buf) fields = { 0 };
	struct span reply, places, encoded;
	struct why ignored;

	field_put(&fields, TAG_ENTRY, entry);
	if (!ahead_ask("ahead-fetch", buf_span(&fields), &hint->reply, &reply))
		return false;
	struct span row = row_first(reply);
	hint->kind = row_text(row, "kind");
	hint->name = row_text(row, "name");
	hint->found = row_number(row, "found");
	hint->fetched = row_number(row, "fetched");
	hint->bytes = row_number(row, "bytes");
	hint->compile_us = row_number(row, "microseconds");
	fields_find(reply, TAG_DATA, &places);
	set_roots(hint, places);
	hint->library = fields_text(places, TAG_LIBRARY);
	if (fields_find(reply, TAG_TRACE, &encoded) && trace_decode(&hint->trace, encoded) < 0)
		hint->trace = (struct trace){ 0 };
	if (!hint_is_client_made(hint) && fields_find(reply, TAG_REQUEST, &encoded) &&
	    request_decode(&hint->request, encoded, &ignored) < 0)
		hint->request = (struct request){ 0 };
	return true;
}

void hint_deinit(struct hint *hint)
{
	request_deinit(&hint->request);
	trace_deinit(&hint->trace);
	buf_deinit(&hint->reply);
	arena_deinit(&hint->arena);
	*hint = (struct hint){ 0 };
}

bool hint_is_client_made(const struct hint *hint)
{
	return request_types[request_kind_labelled(hint->kind)].client_made;
}

bool hint_locate(struct hint *hint, const struct trace_step *step, char real[PATH_MAX])
{
	struct root_name root = root_name_parse_text(step->path);

	if (root.len &&
	    (root.index >= hint->paths.root_count || !hint->paths.roots[root.index].len))
		return false;
	return (step->path[0] == '/' || !hint_is_client_made(hint)) &&
	       paths_to_real(&hint->paths, step->path, real) == 0;
}
