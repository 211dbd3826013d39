#include "client/cli/cmd/settings_check.h"

#include "client/rpc/connect.h"
#include "client/rpc/rpc.h"
#include "client/util/process.h"
#include "proto/row.h"
#include "proto/util/path.h"
#include "proto/util/url.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct inquiry {
	void (*report)(const char *variable, const char *problem, const char *remedy);
	struct buf bundles; /* the paths of those that can be read */
	struct span settings; /* the daemon's; empty if none is running */
	struct arena arena;
};

static void report_ignored(const struct inquiry *inquiry, const char *variable)
{
	if (row_number(inquiry->settings, "system"))
		inquiry->report(variable, "is ignored, as a system daemon has settings of its own",
				"unset it, or set CUBIND_DIR to have a daemon of your own");
	else
		inquiry->report(variable, "is ignored by the daemon that is already running",
				"after `cubinctl stop`, the next daemon takes it");
}

static void list_bundles(struct inquiry *inquiry, const char *list)
{
	char *rest = arena_text(&inquiry->arena, list), path[PATH_MAX];
	struct why why;

	for (const char *given; (given = strsep(&rest, ":"));) {
		if (!*given || path_of_setting(path, given) < 0)
			continue;
		if (access(path, R_OK) < 0) {
			why_set(&why, 0, "names %s, which cannot be read: %s", path,
				strerror(errno));
			inquiry->report("CUBIND_BUNDLE", why.text, "its kernels may be compiled");
		} else if ((given = arena_text(&inquiry->arena, path))) {
			buf_append(&inquiry->bundles, &given, sizeof(given));
		}
	}
}

static void check_remote(struct inquiry *inquiry, const char *text)
{
	struct why why;
	struct url url;

	if (url_parse(&url, text, &inquiry->arena, &why) < 0)
		inquiry->report("CUBIND_REMOTE", "cannot be used", why.text);
	else if (inquiry->settings.len &&
		 strcmp(url.label, row_text(inquiry->settings, "remote")) != 0)
		report_ignored(inquiry, "CUBIND_REMOTE");
}

void settings_check(void (*report)(const char *variable, const char *problem, const char *remedy))
{
	const char *bundles = process_variable("CUBIND_BUNDLE");
	const char *remote = process_variable("CUBIND_REMOTE");
	struct inquiry inquiry = { .report = report };
	SCOPED(buf) storage = { 0 };
	struct span reply;
	struct why ignored;

	if (!bundles && !remote)
		return;
	if (bundles)
		list_bundles(&inquiry, bundles);
	struct command command = { .name = "settings",
				   .arguments = (const char *const *)inquiry.bundles.data,
				   .argument_count = inquiry.bundles.len / sizeof(char *),
				   .connect_flags = CONNECT_NO_START };
	if (rpc_command(&command, &storage, &reply, &ignored) == 0 &&
	    fields_find(reply, TAG_ROW, &inquiry.settings) &&
	    row_number(inquiry.settings, "mounted") < command.argument_count)
		report_ignored(&inquiry, "CUBIND_BUNDLE");
	if (remote)
		check_remote(&inquiry, remote);
	arena_deinit(&inquiry.arena);
	buf_deinit(&inquiry.bundles);
}
