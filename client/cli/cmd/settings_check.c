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
	struct span health; /* empty if no daemon is running */
	struct span state; /* the row of its statistics that has its settings */
	struct arena arena;
};

static void report_ignored(const struct inquiry *inquiry, const char *variable)
{
	if (row_number(inquiry->state, "system"))
		inquiry->report(variable, "is ignored, as a system daemon has settings of its own",
				"unset it, or set CUBIND_DIR to have a daemon of your own");
	else
		inquiry->report(variable,
				"is ignored, as the daemon was started with another value",
				"after `cubinctl stop`, the next daemon takes it");
}

static bool is_mounted(struct span health, const char *path)
{
	struct reader rows = reader_of(health);

	for (struct span row; row_next(&rows, &row);)
		if (strcmp(row_text(row, "path"), path) == 0 && !row_number(row, "absent"))
			return true;
	return false;
}

static void check_bundles(struct inquiry *inquiry, const char *list)
{
	char *rest = arena_text(&inquiry->arena, list), path[PATH_MAX];
	bool ignored = false;
	struct why why;

	for (const char *given; (given = strsep(&rest, ":"));) {
		if (path_absolute(path, given) < 0 || !*given || is_mounted(inquiry->health, path))
			continue;
		if (access(path, R_OK) == 0) {
			ignored = inquiry->health.len;
			continue;
		}
		why_set(&why, 0, "names %s, which cannot be read: %s", path, strerror(errno));
		inquiry->report("CUBIND_BUNDLE", why.text, "its kernels will be compiled");
	}
	if (ignored)
		report_ignored(inquiry, "CUBIND_BUNDLE");
}

static void check_remote(struct inquiry *inquiry, const char *text)
{
	struct why why;
	struct url url;

	if (url_parse(&url, text, &inquiry->arena, &why) < 0)
		inquiry->report("CUBIND_REMOTE", "cannot be used", why.text);
	else if (inquiry->health.len && strcmp(url.label, row_text(inquiry->state, "remote")) != 0)
		report_ignored(inquiry, "CUBIND_REMOTE");
}

static struct span ask(const char *name, struct buf *storage)
{
	struct command command = { .name = name, .connect_flags = CONNECT_NO_START };
	struct span reply;
	struct why ignored;

	return rpc_command(&command, storage, &reply, &ignored) == 0 ? reply : span_of(NULL, 0);
}

void settings_check(void (*report)(const char *variable, const char *problem, const char *remedy))
{
	const char *bundles = process_variable("CUBIND_BUNDLE");
	const char *remote = process_variable("CUBIND_REMOTE");
	struct buf health = { 0 }, stats = { 0 };

	if (!bundles && !remote)
		return;
	struct inquiry inquiry = { .report = report, .health = ask("health", &health) };
	struct reader rows = reader_of(ask("stats", &stats));
	for (struct span row; row_next(&rows, &row);)
		inquiry.state = row;
	if (bundles)
		check_bundles(&inquiry, bundles);
	if (remote)
		check_remote(&inquiry, remote);
	arena_deinit(&inquiry.arena);
	buf_deinit(&health);
	buf_deinit(&stats);
}
