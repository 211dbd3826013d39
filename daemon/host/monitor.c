#include "daemon/host/monitor.h"

#include "proto/util/bytes.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PROC_FILE_MAX (1 << 20)

/* Empty if it cannot be read. */
static const char *read_text(struct buf *text, const char *path)
{
	text->len = 0;
	return buf_read_file(text, path, PROC_FILE_MAX) == 0 && buf_text(text) ? buf_text(text)
									       : "";
}

/* Whether that file of any of the process's threads passes the test. */
static bool any_thread(long pid, const char *file, bool (*test)(const char *text))
{
	SCOPED(buf) text = { 0 };
	glob_t threads = { 0 };
	char pattern[64];
	bool found = false;

	snprintf(pattern, sizeof(pattern), "/proc/%ld/task/*/%s", pid, file);
	glob(pattern, GLOB_NOSORT, NULL, &threads);
	for (size_t i = 0; !found && i < threads.gl_pathc; i++)
		found = test(read_text(&text, threads.gl_pathv[i]));
	globfree(&threads);
	return found;
}

static bool lists_a_child(const char *pids)
{
	return *pids != 0;
}

static bool lists_another_program(const char *pids)
{
	SCOPED(buf) name = { 0 };
	char path[64], *rest;
	bool other = false;

	for (long pid; !other && (pid = strtol(pids, &rest, 10)) > 0; pids = rest) {
		snprintf(path, sizeof(path), "/proc/%ld/comm", pid);
		other = strcmp(read_text(&name, path), "cubind\n") != 0;
	}
	return other;
}

static bool sleeps_in_wait(const char *wchan)
{
	return strstr(wchan, "do_wait") || strstr(wchan, "wait4") || strstr(wchan, "waitid");
}

/* /proc may be of an outer pid namespace, so the parent's number comes from there too. */
static bool is_awaited(void)
{
	SCOPED(buf) status = { 0 };
	const char *line = strstr(read_text(&status, "/proc/self/status"), "\nPPid:");
	long parent = line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;

	return parent > 0 && !any_thread(parent, "children", lists_another_program) &&
	       any_thread(parent, "children", lists_a_child) &&
	       any_thread(parent, "wchan", sleeps_in_wait);
}

static void look(struct detached *call)
{
	struct scan *scan = CONTAINER_OF(call, struct scan, call);
	struct stat st;

	scan->dir_is_gone = stat(scan->dir, &st) < 0 ? errno == ENOENT || errno == ENOTDIR
						     : st.st_dev != scan->dir_held.st_dev ||
							       st.st_ino != scan->dir_held.st_ino;
	scan->socket_inode = lstat(scan->socket, &st) == 0 ? st.st_ino : 0;
	if (!scan->thorough)
		return;
	scan->programs_mark = upgrade_mark(&scan->upgrade);
	scan->is_awaited = scan->on_demand && is_awaited();
}

void scan_start(struct scan *scan)
{
	detached_start(&scan->call, look);
}
