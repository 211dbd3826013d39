/* What `cubinctl doctor` needs to know beyond the statistics. */
#include "daemon/admin/command.h"
#include "daemon/store/catalog.h"
#include "daemon/host/dirlock.h"
#include "proto/row.h"

#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

static size_t open_row(struct command_call *call, const char *of)
{
	size_t row = field_open(&call->reply, TAG_ROW);

	row_put_text(&call->reply, "of", of);
	return row;
}

/* All that asks a file system, and so may block. */
static void look_at_disks(struct command_call *call)
{
	struct admin *admin = call->admin;
	struct buf *out = &call->reply;
	size_t row = open_row(call, "store");
	struct statfs fs;

	row_put_number(out, "shared", dirlock_is_shared(admin->listener->dir_fd));
	row_put_number(out, "pinned_bytes", catalog_pinned_bytes(admin->store));
	if (fstatfs(admin->listener->dir_fd, &fs) == 0) {
		row_put_number(out, "file_system", (uint32_t)fs.f_type);
		row_put_number(out, "disk_bytes", (uint64_t)fs.f_blocks * (uint64_t)fs.f_frsize);
		row_put_number(out, "free_bytes", (uint64_t)fs.f_bavail * (uint64_t)fs.f_frsize);
		row_put_number(out, "read_only", (fs.f_flags & ST_RDONLY) != 0);
	}
	field_close(out, row);

	struct bundle_health bundle;
	for (size_t i = 0; bundles_look_at(admin->bundles, i, &bundle); i++) {
		row = open_row(call, "bundle");
		row_put_text(out, "path", call->viewer == PRINCIPAL_ANYONE ? bundle.path : "");
		row_put_number(out, "absent", bundle.trouble.text[0] != 0);
		row_put_text(out, "trouble",
			     call->viewer == PRINCIPAL_ANYONE ? bundle.trouble.text : "");
		row_put_number(out, "entries", bundle.entries);
		row_put_number(out, "rewritten", bundle.rewritten);
		row_put_number(out, "replaced", bundle.replaced);
		row_put_number(out, "stalled", bundle.stalled);
		row_put_number(out, "bad_entries", bundle.bad_entries);
		field_close(out, row);
	}
}

/* With `probe`, the remote is tried, and a later call has the outcome. */
static void put_remote(struct tier *tier, bool probe, struct buf *row)
{
	row_put_number(row, "trusted_keys",
		       keyring_latest(tier->keyring)->trusted.len / PUBLIC_KEY_SIZE);
	row_put_number(row, "signs", keyring_latest(tier->keyring)->secret != NULL);
	if (!tier->remote)
		return;
	if (probe)
		remote_probe(tier->remote);
	const char *trouble = remote_probe_outcome(tier->remote);
	row_put_number(row, "probing", !trouble);
	row_put_text(row, "trouble", trouble);
}

static void finish_health(struct command_call *call)
{
	const struct forkservers *forkservers = call->admin->forkservers;
	bool probe = call->argument_count && strcmp(call->arguments[0], "probe") == 0;
	size_t row = open_row(call, "remote");

	put_remote(call->admin->tier, probe, &call->reply);
	field_close(&call->reply, row);
	if (call->user->principal.id & PRINCIPAL_IN_CONTAINER)
		field_close(&call->reply, open_row(call, "container"));
	for (size_t i = 0; i < forkservers->toolkit_count; i++) {
		row = open_row(call, "toolkit");
		row_put_text(&call->reply, "compiler", forkservers->toolkits[i]->builds->id);
		row_put_text(&call->reply, "library", forkservers->toolkits[i]->builds->library);
		field_close(&call->reply, row);
	}
}

/* On the loop alone, so that a program's start never waits for the store. */
static void finish_settings(struct command_call *call)
{
	const struct admin *admin = call->admin;
	const struct remote *remote = admin->tier->remote;
	size_t row = field_open(&call->reply, TAG_ROW), mounted = 0;

	for (size_t i = 0; i < call->argument_count; i++)
		mounted += bundles_is_mounted(admin->bundles, call->arguments[i]);
	row_put_number(&call->reply, "system", admin->config->system);
	row_put_number(&call->reply, "mounted", mounted);
	if (remote) {
		row_put_number(&call->reply, "remote_up", remote_is_up(remote));
		row_put_number(&call->reply, "remote_backlog",
			       remote_backlog(remote) + services_count_uploads(admin->services));
	}
	row_put_text(&call->reply, "remote", remote ? remote_label(remote) : "");
	field_close(&call->reply, row);
}

const struct command_handler health_commands[] = {
	{ .name = "health", .work = look_at_disks, .finish = finish_health },
	{ .name = "settings", .finish = finish_settings },
	{ 0 },
};
