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

void hint_set_roots(struct hint *hint, struct span fields)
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

static void take_entry(struct hint *hint, struct span reply)
{
	struct span trace, places;

	if (!fields_find(reply, TAG_TRACE, &trace))
		return;
	hint->kind = row_text(row_first(reply), "kind");
	hint->name = row_text(row_first(reply), "name");
	trace_deinit(&hint->trace);
	if (trace_decode(&hint->trace, trace) < 0)
		hint->trace = (struct trace){ 0 };
	fields_find(reply, TAG_DATA, &places);
	if (places.len || !hint->paths.root_count)
		hint_set_roots(hint, places);
	hint->library = fields_text(places, TAG_LIBRARY);
}

/* What the store has kept of the request that made it. */
static void recall(struct hint *hint, const char *id)
{
	struct command command = { "ahead-recall", &id, 1, .connect_flags = CONNECT_NO_START };
	struct span reply, request;
	struct why ignored;

	if (rpc_command(&command, &hint->replies[1], &reply, &ignored) != 0)
		return;
	take_entry(hint, reply);
	if (!hint_is_client_made(hint) && fields_find(reply, TAG_REQUEST, &request) &&
	    request_decode(&hint->request, request, &ignored) < 0)
		hint->request = (struct request){ 0 };
}

bool hint_fetch(struct hint *hint, const uint8_t key[DIGEST_SIZE])
{
	SCOPED(buf) fields = { 0 };
	struct span reply, roots;

	*hint = (struct hint){ .kind = "", .name = "" };
	field_put(&fields, TAG_ENTRY, span_of(key, DIGEST_SIZE));
	if (!ahead_ask("ahead-fetch", buf_span(&fields), &hint->replies[0], &reply))
		return false;
	struct span row = row_first(reply);
	hint->found = row_number(row, "found");
	hint->fetched = row_number(row, "fetched");
	hint->bytes = row_number(row, "bytes");
	hint->compile_us = row_number(row, "microseconds");
	fields_find(reply, TAG_DATA, &roots);
	hint_set_roots(hint, roots);
	take_entry(hint, reply);
	if (hint->found && !hint->fetched)
		recall(hint, row_text(row, "id"));
	return true;
}

void hint_deinit(struct hint *hint)
{
	request_deinit(&hint->request);
	trace_deinit(&hint->trace);
	for (size_t i = 0; i < COUNT_OF(hint->replies); i++)
		buf_deinit(&hint->replies[i]);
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
