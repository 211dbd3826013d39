/* The commands that count and manage the store and the daemon. */
#include "cubind.h"
#include "daemon/admin/inspect.h"
#include "proto/row.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static int change(struct command_call *call, const struct entry *entry)
{
	if (strcmp(call->handler->name, "rm") == 0)
		return catalog_remove(call->admin->store, call->viewer, entry);
	return catalog_pin(call->admin->store, entry, strcmp(call->handler->name, "pin") == 0);
}

/* rm, pin and unpin. Does nothing unless every argument names an entry that may be changed. */
static void change_each(struct command_call *call)
{
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < call->argument_count && !call->failure; i++) {
			SCOPED(entries) found = { 0 };
			if (inspect_resolve(call, call->arguments[i], &found) && pass == 1)
				call_store_ok(call, change(call, found.at));
			else if (pass == 1 && call->failure == FAILURE_INVALID)
				call->failure = 0; /* It was named twice. */
			else if (!call->failure && found.at->pinned &&
				 call->viewer != PRINCIPAL_ANYONE)
				call_fail(call, FAILURE_DENIED, "permission denied: %s is pinned",
					  call->arguments[i]);
		}
	}
}

static void do_clear(struct command_call *call)
{
	call_store_ok(call, catalog_clear(call->admin->store));
}

static void do_zero(struct command_call *call)
{
	for (enum counter each = 0; each < COUNTER_COUNT; each++)
		call->admin->counters->values[each] = 0;
}

/* The cells of the buckets that hold anything are named by their limits, in microseconds. */
static void put_histogram(struct command_call *call, const char *name, enum counter histogram)
{
	const _Atomic uint64_t *values = &call->admin->counters->values[histogram];
	size_t row = field_open(&call->reply, TAG_LATENCY);
	char limit[24];

	row_put_text(&call->reply, "of", name);
	row_put_number(&call->reply, "sum", values[LATENCY_BUCKETS]);
	for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
		snprintf(limit, sizeof(limit), "%" PRIu64, latency_limit(bucket));
		if (values[bucket])
			row_put_number(&call->reply, limit, values[bucket]);
	}
	field_close(&call->reply, row);
}

static void do_stats(struct command_call *call)
{
	struct admin *admin = call->admin;

	store_maintain(admin->store);
	struct store_totals totals = store_totals(admin->store);
	size_t row = field_open(&call->reply, TAG_ROW);
	for (enum counter each = 0; each < COUNT_HIT_LATENCY; each++)
		if (counter_name(each).text[0])
			row_put_number(&call->reply, counter_name(each).text,
				       admin->counters->values[each]);
	field_close(&call->reply, row);

	row = field_open(&call->reply, TAG_ROW);
	row_put_number(&call->reply, "entries", totals.entries);
	row_put_number(&call->reply, "manifests", totals.manifests);
	row_put_number(&call->reply, "bytes", totals.bytes);
	row_put_number(&call->reply, "store_open", totals.open);
	field_close(&call->reply, row);
	put_histogram(call, "hit", COUNT_HIT_LATENCY);
	put_histogram(call, "miss", COUNT_MISS_LATENCY);
}

/* The first row is of counters; the rest say how things stand now. */
static void finish_stats(struct command_call *call)
{
	const struct admin *admin = call->admin;
	struct buf *out = &call->reply;
	const struct remote *remote = admin->tier->remote;
	size_t row = field_open(out, TAG_ROW);
	row_put_number(out, "max_bytes", admin->config->max_size);
	row_put_number(out, "workers", admin->config->workers);
	row_put_number(out, "running", admin->scheduler->running);
	row_put_number(out, "queued", admin->scheduler->queued);
	row_put_number(out, "connections", admin->listener->connections->count);
	row_put_number(out, "system", admin->config->system);
	row_put_number(out, "sandbox", admin->forkservers->sandbox);
	row_put_number(out, "pid", (uint64_t)getpid());
	row_put_text(out, "version", CUBIND_VERSION);
	row_put_text(out, "dir", admin->place->dir);
	row_put_text(out, "dir_note", admin->place->note);
	row_put_text(out, "socket", admin->listener->path);
	row_put_text(out, "remote", remote ? remote_label(remote) : "");
	row_put_number(out, "bundle_entries", bundles_entry_count(admin->bundles));
	row_put_number(out, "remote_configured", remote != NULL);
	row_put_number(out, "remote_up", remote && remote_is_up(remote));
	row_put_number(out, "remote_backlog",
		       remote ? remote_backlog(remote) + services_count_uploads(admin->services)
			      : 0);
	field_close(out, row);
}

static void do_verify_file(struct command_call *call)
{
	size_t row = field_open(&call->reply, TAG_ROW);

	row_put_number(&call->reply, "damaged", !catalog_check_file(call->admin->store));
	field_close(&call->reply, row);
}

/* A copy of the connection stays open until the process ends, which is how the client knows. */
static void finish_stop(struct command_call *call)
{
	uv_os_fd_t fd;

	if (call->client && uv_fileno((uv_handle_t *)&call->client->channel.pipe, &fd) == 0)
		fcntl(fd, F_DUPFD_CLOEXEC, 0);
	size_t row = field_open(&call->reply, TAG_ROW);
	row_put_number(&call->reply, "activated", call->admin->listener->inherited);
	field_close(&call->reply, row);
	call->admin->stop_wanted = true;
}

const struct command_handler manage_commands[] = {
	{ .name = "stats", .work = do_stats, .finish = finish_stats },
	{ .name = "rm", .work = change_each },
	{ .name = "verify-file", .admin_only = true, .work = do_verify_file },
	{ .name = "pin", .admin_only = true, .work = change_each },
	{ .name = "unpin", .admin_only = true, .work = change_each },
	{ .name = "clear", .admin_only = true, .work = do_clear },
	{ .name = "zero", .admin_only = true, .work = do_zero },
	{ .name = "stop", .admin_only = true, .finish = finish_stop },
	{ 0 },
};
