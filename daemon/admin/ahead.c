/* The commands by which client/ahead/ does a service's work. docs/protocol.md describes them. */
#include "daemon/admin/inspect.h"
#include "daemon/entry/label.h"
#include "daemon/explain/provenance.h"
#include "daemon/store/history.h"
#include "daemon/store/summaries.h"
#include "daemon/trace/check.h"
#include "daemon/util/alloc.h"
#include "proto/row.h"

#include <stdlib.h>
#include <string.h>

/* A key's variants come from the remote in growing batches. */
#define FETCH_ROUNDS 3
#define HASH_COMMAND_MAX (1 << 20)

struct wait {
	struct list link;
	struct command_call *call;
	bool (*step)(struct wait *wait); /* returns whether the call is done */

	struct slot *slot;
	unsigned rounds;
	struct trace trace;
	struct check check;
};

static struct wait *begin_wait(struct command_call *call, bool (*step)(struct wait *wait))
{
	struct wait *wait = call->awaited = must(calloc(1, sizeof(*wait)));

	wait->call = call;
	wait->step = step;
	list_init(&wait->link);
	list_append(&call->admin->waits, &wait->link);
	return wait;
}

void ahead_commands_advance(struct admin *admin)
{
	list_for_each (link, &admin->waits) {
		struct wait *wait = CONTAINER_OF(link, struct wait, link);
		if (wait->call->client && !wait->call->failure && !wait->step(wait))
			continue;
		if (wait->slot)
			slot_unref(wait->slot);
		wait->call->user->memory -= wait->trace.count * CHECK_BYTES_PER_STEP;
		check_deinit(&wait->check);
		trace_deinit(&wait->trace);
		list_remove(link);
		call_end(wait->call);
		free(wait);
	}
}

/* Each command has the fields that name a service in its data. */
static struct service *service_of(const struct command_call *call)
{
	return services_find(call->admin->services, &call->user->principal,
			     fields_text(call->data, TAG_SERVICE));
}

/* ---- The manifest ---- */

static bool await_manifest(struct wait *wait)
{
	const struct service *service = service_of(wait->call);
	const struct config *config = wait->call->admin->config;
	struct buf *out = &wait->call->reply;

	if (service && service_is_reading(service))
		return false;
	size_t opened = field_open(out, TAG_ROW);
	row_put_number(out, "workers", config->workers);
	row_put_number(out, "max_bytes", config->max_size);
	field_close(out, opened);
	opened = field_open(out, TAG_DATA);
	if (service)
		manifest_put_entries(&service->manifest, out);
	field_close(out, opened);
	return true;
}

static void do_begin(struct command_call *call)
{
	services_join(call->admin->services, &call->user->principal,
		      fields_text(call->data, TAG_SERVICE),
		      (int64_t)fields_number(call->data, TAG_STARTED, 0));
	begin_wait(call, await_manifest);
}

static void do_save(struct command_call *call)
{
	list_for_each (link, &call->admin->services->all) {
		struct service *service = CONTAINER_OF(link, struct service, link);
		if (call->viewer == PRINCIPAL_ANYONE || service->user.id == call->viewer)
			service_save(service);
	}
}

/* The data is empty if the service has asked and gone quiet with no miss, and absent until then. */
static void do_first_miss(struct command_call *call)
{
	const struct service *service = service_of(call);

	if (!service || service->first_miss || (service->has_been_served && !service->changed_ms))
		field_put(&call->reply, TAG_DATA, blob_span(service ? service->first_miss : NULL));
}

/* ---- One entry ---- */

static void put_label(struct buf *out, struct span label, uint64_t compile_us)
{
	row_put_text(out, "kind", row_text(label, "kind"));
	row_put_text(out, "name", label_name(label));
	row_put_number(out, "microseconds", compile_us);
}

/* The key and the id that the command names; or NULL. */
static const struct entry_name *entry_of(const struct command_call *call)
{
	struct span name;

	return fields_find(call->data, TAG_ENTRY, &name) && name.len == sizeof(struct entry_name)
		       ? (const struct entry_name *)name.data
		       : NULL;
}

static void put_provenance(struct command_call *call, const struct entry *entry)
{
	SCOPED(provenance) provenance = { 0 };
	struct blob *bytes = NULL;
	struct span request;

	history_read_provenance(call->admin->store, entry->id, &bytes);
	provenance_read(&provenance, blob_span(bytes), call->user->principal.id);
	if (provenance.places.len)
		field_put(&call->reply, TAG_DATA, provenance.places);
	if (provenance.places.len && fields_find(blob_span(bytes), TAG_REQUEST, &request))
		field_put(&call->reply, TAG_REQUEST, request);
	blob_unref(bytes);
}

/* It reads no result, and not on the queue that requests wait for. */
static void look_in_store(struct command_call *call)
{
	SCOPED(entries) found = { 0 };
	SCOPED(buf) name = { 0 };
	struct variant *head = entry_of(call) && inspect_find_stored(call, entry_of(call), &found)
				       ? catalog_read_head(call->admin->store, found.at)
				       : NULL;

	if (!head)
		return;
	size_t row = field_open(&call->reply, TAG_ROW);
	row_put_number(&call->reply, "found", true);
	put_label(&call->reply, head->label, summaries_get(call->admin->store, found.at, &name));
	field_close(&call->reply, row);
	field_put(&call->reply, TAG_TRACE, head->trace_bytes);
	put_provenance(call, found.at);
	variant_unref(head);
}

/* A user can make up a manifest, so only the administrator is told what is in the entry. */
static void put_fetched(const struct wait *wait, const struct variant *variant)
{
	bool is_shown = variant && wait->call->viewer == PRINCIPAL_ANYONE;
	struct buf *out = &wait->call->reply;
	size_t row = field_open(out, TAG_ROW);

	row_put_number(out, "found", is_shown || (variant && wait->rounds));
	row_put_number(out, "fetched", variant && wait->rounds);
	row_put_number(out, "bytes", is_shown || wait->rounds ? wait->slot->memory : 0);
	if (is_shown)
		put_label(out, variant->label, variant->compile_us);
	field_close(out, row);
	if (is_shown)
		field_put(out, TAG_TRACE, variant->trace_bytes);
}

/* Returns whether the bundles and the remote have had their say. */
static bool look_elsewhere(struct wait *wait, struct service *service)
{
	const struct entry_name *name = entry_of(wait->call);

	if (!wait->slot)
		wait->slot = memcache_get(wait->call->admin->writeback->memcache, name->key);
	struct slot *slot = wait->slot;
	if (slot->reading != SLOT_READ || slot->remote == REMOTE_ASKING)
		return false;
	size_t at = variants_index_of(&slot->variants, name->id);
	/* A request that is on the key already fetches for itself. */
	if (at == slot->variants.count && wait->rounds < FETCH_ROUNDS &&
	    list_empty(&slot->waiters) && tier_fetch(wait->call->admin->tier, slot, false)) {
		wait->rounds++;
		return false;
	}
	const struct variant *variant = at < slot->variants.count ? slot->variants.at[at] : NULL;
	if (variant && wait->rounds)
		service_note_ahead(service, variant, AHEAD_FETCHED);
	put_fetched(wait, variant);
	return true;
}

static bool await_entry(struct wait *wait)
{
	struct command_call *call = wait->call;
	struct service *service = entry_of(call) ? service_of(call) : NULL;

	if (!service || !manifest_find(&service->manifest, entry_of(call)->key))
		return true;
	if (!call->reply.len && !look_elsewhere(wait, service))
		return false;
	field_put(&call->reply, TAG_DATA,
		  blob_span(manifest_find(&service->manifest, entry_of(call)->key)->roots));
	return true;
}

static void finish_fetch(struct command_call *call)
{
	begin_wait(call, await_entry);
}

/* ---- Files ---- */

static bool await_files(struct wait *wait)
{
	struct connection *client = wait->call->client;

	return !client->awaited && check_run(&wait->check, client) != CHECK_ASKED;
}

static bool on_answered(struct pending *pending, const struct field *answer)
{
	struct command_call *call = CONTAINER_OF(pending, struct command_call, pending);

	return check_take_answer(&((struct wait *)call->awaited)->check, call->client, answer);
}

/* The daemon learns the digests of a trace's files, which a later check then need not ask for. */
static void do_hash(struct command_call *call)
{
	struct wait *wait = begin_wait(call, await_files);

	if (call->data.len > HASH_COMMAND_MAX || trace_decode(&wait->trace, call->data) < 0) {
		wait->trace = (struct trace){ 0 };
		call_fail(call, FAILURE_INVALID, "the command is malformed");
		return;
	}
	call->user->memory += wait->trace.count * CHECK_BYTES_PER_STEP;
	if (call->user->memory > call->admin->config->user_memory / 2)
		call_fail(call, FAILURE_BUSY,
			  "this user's requests hold too much memory (--user-memory)");
	call->pending.answered = on_answered;
	check_begin(&wait->check, &wait->trace, true);
	wait->check.outline = true;
}

const struct command_handler ahead_commands[] = {
	{ .name = "ahead-begin", .finish = do_begin, .waits = true },
	{ .name = "ahead-fetch", .work = look_in_store, .finish = finish_fetch, .waits = true },
	{ .name = "ahead-hash", .finish = do_hash, .waits = true },
	{ .name = "ahead-first-miss", .finish = do_first_miss },
	{ .name = "save-manifests", .finish = do_save },
	{ 0 },
};
