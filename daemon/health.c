#include "daemon/health.h"

#include "daemon/daemon.h"
#include "daemon/store/catalog.h"
#include "daemon/tenancy.h"
#include "daemon/tier.h"
#include "proto/row.h"

#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

static size_t open_row(struct call *call, const char *of)
{
	size_t row = field_open(&call->reply, TAG_ROW);

	row_put_text(&call->reply, "of", of);
	return row;
}

/* All that asks a file system, and so may block. */
static void look_at_disks(struct call *call)
{
	struct daemon *daemon = call->daemon;
	struct buf *out = &call->reply;
	size_t row = open_row(call, "store");
	struct statfs fs;

	row_put_number(out, "shared", tenancy_is_shared(daemon));
	row_put_number(out, "pinned_bytes", catalog_pinned_bytes(daemon->store));
	if (fstatfs(daemon->dir_fd, &fs) == 0) {
		row_put_number(out, "file_system", (uint32_t)fs.f_type);
		row_put_number(out, "disk_bytes", (uint64_t)fs.f_blocks * (uint64_t)fs.f_frsize);
		row_put_number(out, "free_bytes", (uint64_t)fs.f_bavail * (uint64_t)fs.f_frsize);
		row_put_number(out, "read_only", (fs.f_flags & ST_RDONLY) != 0);
	}
	field_close(out, row);

	struct mount_health bundle;
	for (size_t i = 0; tier_look_at_bundle(daemon->tier, i, &bundle); i++) {
		row = open_row(call, "bundle");
		row_put_text(out, "path", call->uid == STORE_ANYONE ? bundle.path : "");
		row_put_number(out, "entries", bundle.entries);
		row_put_number(out, "rewritten", bundle.rewritten);
		row_put_number(out, "replaced", bundle.replaced);
		row_put_number(out, "stalled", bundle.stalled);
		row_put_number(out, "bad_entries", bundle.bad_entries);
		field_close(out, row);
	}
}

static void finish_health(struct call *call)
{
	const struct templates *templates = &call->daemon->templates;
	bool probe = call->argument_count && strcmp(call->arguments[0], "probe") == 0;
	size_t row = open_row(call, "remote");

	tier_put_remote_health(call->daemon->tier, probe, &call->reply);
	field_close(&call->reply, row);
	for (size_t i = 0; i < templates->toolkit_count; i++) {
		row = open_row(call, "toolkit");
		row_put_text(&call->reply, "compiler", templates->toolkits[i]->nvrtc.id);
		row_put_text(&call->reply, "library", templates->toolkits[i]->nvrtc.library);
		field_close(&call->reply, row);
	}
}

const struct command_handler health_commands[] = {
	{ .name = "health", .work = look_at_disks, .finish = finish_health },
	{ 0 },
};
