#include "daemon/admin/inspect.h"

#include "daemon/explain/explain.h"
#include "daemon/store/summaries.h"
#include "daemon/util/digest.h"
#include "proto/result.h"
#include "proto/row.h"
#include "proto/util/units.h"

#include <errno.h>
#include <string.h>

#define LIST_PAGE 1000
#define VERIFY_PAGE 64
#define EXPLAINED 20

static void put_principal(struct buf *row, const char *uid_cell, principal_id id)
{
	if (id & PRINCIPAL_IN_CONTAINER)
		row_put_number(row, "container", 1);
	else
		row_put_number(row, uid_cell, (uint64_t)id);
}

/* An entry with all that is kept of it. */
struct stored_entry {
	struct variant *variant;
	struct blob *provenance_bytes; /* NULL if none was kept */
	struct provenance provenance;
};

size_t inspect_open_row(struct command_call *call, const struct entry *entry)
{
	struct buf *out = &call->reply;
	size_t row = field_open(out, TAG_ROW);
	SCOPED(buf) name = { 0 };
	uint64_t compile_us = summaries_get(call->admin->store, entry, &name);

	row_put_text(out, "id", digest_format(entry->id).text);
	row_put_text(out, "key", digest_format(entry->key).text);
	row_put_number(out, "number", (uint64_t)entry->row);
	row_put_text(out, "kind", entry->kind);
	row_put_text(out, "name", name.len ? buf_text(&name) : entry->name);
	row_put_text(out, "program", entry->name);
	row_put_text(out, "arch", entry->arch);
	row_put_number(out, "bytes", entry->size);
	row_put_number(out, "compile_microseconds", compile_us);
	row_put_number(out, "hits", entry->hits);
	row_put_number(out, "created", (uint64_t)entry->created_us / 1000000);
	row_put_number(out, "used", (uint64_t)entry->used_us / 1000000);
	row_put_number(out, "used_microseconds", (uint64_t)entry->used_us);
	row_put_number(out, "pinned", entry->pinned);
	row_put_number(out, "failed", entry->failed);
	source_put_cells(&entry->source, call->admin->tier->keyring, out);
	return row;
}

bool inspect_resolve(struct command_call *call, const char *prefix, struct entries *found)
{
	int r = catalog_match(call->admin->store, call->viewer, prefix, 2, found);

	if (r == -EINVAL)
		call_fail(call, FAILURE_INVALID,
			  "\"%.80s\" is not an entry's id; `cubinctl ls` lists them", prefix);
	else if (call_store_ok(call, r) && found->count != 1)
		call_fail(call, FAILURE_INVALID, "%s entry has an id that begins with %s",
			  found->count ? "more than one" : "no", prefix);
	return !call->failure;
}

struct variant *inspect_find_bundled(struct command_call *call, const struct entry_name *name)
{
	SCOPED(variants) bundled = { 0 };

	if (call->viewer == PRINCIPAL_ANYONE)
		bundles_find(call->admin->bundles, name->key, &bundled);
	size_t at = variants_index_of(&bundled, name->id);
	return at < bundled.count ? variant_ref(bundled.at[at]) : NULL;
}

bool inspect_find_stored(struct command_call *call, const struct entry_name *name,
			 struct entries *found)
{
	int r = catalog_match(call->admin->store, call->viewer, digest_format(name->id).text, 1,
			      found);

	return call_store_ok(call, r) && found->count;
}

static bool next_page(struct command_call *call, size_t limit, struct entries *page)
{
	uint64_t after = 0;

	if (call->argument_count && !parse_count(call->arguments[0], &after)) {
		call_fail(call, FAILURE_INVALID, "a page begins after an entry's number");
		return false;
	}
	return call_store_ok(
		call, catalog_after(call->admin->store, call->viewer, (int64_t)after, limit, page));
}

static void do_ls(struct command_call *call)
{
	SCOPED(entries) page = { 0 };

	for (size_t i = 0, ok = next_page(call, LIST_PAGE, &page); ok && i < page.count; i++)
		field_close(&call->reply, inspect_open_row(call, &page.at[i]));
}

static void stored_entry_deinit(struct stored_entry *whole)
{
	provenance_deinit(&whole->provenance);
	blob_unref(whole->provenance_bytes);
	variant_unref(whole->variant);
}

/* Returns as catalog_read does. */
static int whole_read(struct stored_entry *whole, struct command_call *call,
		      const struct entry *entry)
{
	struct store *store = call->admin->store;
	int r = catalog_read(store, entry, &whole->variant);

	if (r == 0 &&
	    history_read_provenance(store, entry->id, &whole->provenance_bytes) == -EBADMSG) {
		catalog_discard(store, entry);
		r = -EBADMSG;
	}
	provenance_read(&whole->provenance, blob_span(whole->provenance_bytes), call->viewer);
	return r;
}

/* Fails the call if it cannot. */
static bool whole_need(struct stored_entry *whole, struct command_call *call,
		       const struct entry *entry)
{
	int r = whole_read(whole, call, entry);

	if (r == -EBADMSG)
		call_fail(call, FAILURE_INVALID, "that entry was damaged, and has been removed");
	return r != -EBADMSG && call_store_ok(call, r);
}

static const char *request_kept(const struct provenance *provenance)
{
	return provenance->whole.kind ? "whole" : provenance->outline.kind ? "outline" : "none";
}

static void do_verify(struct command_call *call)
{
	SCOPED(entries) page = { 0 };

	for (size_t i = 0, ok = next_page(call, VERIFY_PAGE, &page); ok && i < page.count; i++) {
		SCOPED(stored_entry) whole = { 0 };
		int r = whole_read(&whole, call, &page.at[i]);
		ok = r != -EIO || call_store_ok(call, r);
		size_t row = inspect_open_row(call, &page.at[i]);
		row_put_number(&call->reply, "damaged", r < 0);
		row_put_text(&call->reply, "request_kept", request_kept(&whole.provenance));
		field_close(&call->reply, row);
	}
}

static void put_details(struct command_call *call, const struct entry *entry,
			const struct stored_entry *whole)
{
	static const char *const outputs[PART_COUNT] = { [PART_CUBIN] = "cubin_bytes",
							 [PART_PTX] = "ptx_bytes",
							 [PART_LTOIR] = "ltoir_bytes",
							 [PART_OPTIXIR] = "optixir_bytes",
							 [PART_TILEIR] = "tileir_bytes" };
	const struct variant *variant = whole->variant;
	struct buf *out = &call->reply;
	struct result result;

	result_decode(&result, blob_span(variant->result));
	size_t row = inspect_open_row(call, entry);
	row_put_text(out, "compiler", row_text(variant->label, "compiler"));
	row_put_text(out, "options", row_text(variant->label, "options"));
	row_put_text(out, "request_kept", request_kept(&whole->provenance));
	row_put_number(out, "private", variant->owner != PRINCIPAL_ANYONE);
	if (variant->owner != PRINCIPAL_ANYONE)
		put_principal(out, "owner", variant->owner);
	row_put_number(out, "status", (uint64_t)result.status);
	for (int part = PART_CUBIN; part < PART_COUNT; part++)
		if (result.parts[part].len > 1)
			row_put_number(out, outputs[part], result.parts[part].len);
	row_put_text(out, "log", (const char *)result.parts[PART_LOG].data);
	field_close(out, row);
	field_put(out, TAG_TRACE, variant->trace_bytes);
}

/*
 * The path to give a daemon that is to compile it again. On a system daemon that is never a
 * user's word: the administrator's own daemon might be made to load it.
 */
static const char *library_of(const struct admin *admin, const struct stored_entry *whole)
{
	return forkservers_library(admin->forkservers, row_text(whole->variant->label, "compiler"),
				   fields_text(whole->provenance.places, TAG_LIBRARY));
}

static void put_contents(struct command_call *call, const struct stored_entry *whole)
{
	static const enum message_tag requests[] = { TAG_OUTLINE, TAG_REQUEST };
	const struct roots *roots = &whole->provenance.roots;
	struct buf *out = &call->reply;
	struct span request;

	field_put(out, TAG_RESULT, blob_span(whole->variant->result));
	for (size_t i = 0; i < COUNT_OF(requests); i++)
		if (fields_find(blob_span(whole->provenance_bytes), requests[i], &request))
			field_put(out, requests[i], request);
	field_put_text(out, TAG_LIBRARY, library_of(call->admin, whole));
	for (size_t i = 0; i < roots->count; i++)
		field_put_text(out, i ? TAG_ROOT : TAG_CWD, roots->at[i]);
}

static void do_show(struct command_call *call)
{
	SCOPED(stored_entry) whole = { 0 };
	SCOPED(entries) found = { 0 };

	if (inspect_resolve(call, call->argument_count ? call->arguments[0] : "", &found) &&
	    whole_need(&whole, call, found.at)) {
		put_details(call, found.at, &whole);
		if (call->argument_count > 1 && strcmp(call->arguments[1], "whole") == 0)
			put_contents(call, &whole);
	}
}

/* With the cells of its entry, while there is one that the user may see. */
static void put_miss(struct command_call *call, const struct past_miss *miss)
{
	struct buf *out = &call->reply;
	struct digest_text id = digest_format(miss->id);
	SCOPED(entries) found = { 0 };

	if (miss->id)
		catalog_match(call->admin->store, call->viewer, id.text, 1, &found);
	size_t row = found.count ? inspect_open_row(call, found.at) : field_open(out, TAG_ROW);
	if (!found.count) {
		row_put_text(out, "id", id.text);
		row_put_text(out, "key", digest_format(miss->key).text);
		row_put_text(out, "kind", miss->kind);
		row_put_text(out, "name", miss->name);
		row_put_text(out, "arch", miss->arch);
	}
	row_put_number(out, "time", (uint64_t)miss->time_us / 1000000);
	if (miss->outcome) {
		put_principal(out, "uid", miss->viewer);
		row_put_number(out, "microseconds", miss->took_us);
		row_put_text(out, "outcome", miss->outcome);
	}
	row_put_text(out, "reason", miss->reason);
	row_put_text(out, "cause", miss->cause);
	row_put_text(out, "nearest", digest_format(miss->nearest).text);
	field_close(out, row);
}

/* For an entry whose miss is forgotten, or was not this user's: against what is there now. */
static void explain_anew(struct command_call *call, const struct entry *entry)
{
	struct past_miss miss = { .time_us = entry->created_us, .id = entry->id };
	SCOPED(stored_entry) whole = { 0 };
	SCOPED(arena) arena = { 0 };

	if (!whole_need(&whole, call, entry))
		return;
	struct inquiry inquiry = { .viewer = call->viewer,
				   .key = entry->key,
				   .side = { whole.variant->label, &whole.provenance },
				   .made = whole.variant,
				   .row = entry->row,
				   .asked_us = entry->created_us };
	explain(call->admin->store, &inquiry, &miss, &arena);
	put_miss(call, &miss);
}

/* The data may be a row with the most misses to give, as "last". */
static void do_explain(struct command_call *call)
{
	uint64_t last = row_number(call->data, "last");
	struct past_misses misses = { 0 };
	SCOPED(entries) found = { 0 };

	if (call->argument_count && !inspect_resolve(call, call->arguments[0], &found))
		return;
	if (!last)
		last = found.count ? 1 : EXPLAINED;
	call_store_ok(call, history_misses(call->admin->store, call->viewer,
					   found.count ? found.at->id : NULL, last, &misses));
	for (size_t i = misses.count; !call->failure && i--;)
		put_miss(call, &misses.at[i]);
	if (!call->failure && found.count && !misses.count)
		explain_anew(call, found.at);
	arena_deinit(&misses.arena);
}

const struct command_handler inspect_commands[] = {
	{ .name = "ls", .work = do_ls },
	{ .name = "show", .work = do_show },
	{ .name = "explain", .work = do_explain },
	{ .name = "verify", .work = do_verify },
	{ 0 },
};
