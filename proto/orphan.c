#include "proto/orphan.h"

#include "proto/util/bytes.h"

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
		const char *line = read_text(&name, path);
		other = strcmp(line, "cubind\n") != 0 && strcmp(line, AHEAD_PROCESS_NAME "\n") != 0;
	}
	return other;
}

static bool sleeps_in_wait(const char *wchan)
{
	return strstr(wchan, "do_wait") || strstr(wchan, "wait4") || strstr(wchan, "waitid");
}

/* /proc may be of an outer pid namespace, so the parent's number comes from there too. */
bool orphan_is_awaited(void)
{
	SCOPED(buf) status = { 0 };
	const char *line = strstr(read_text(&status, "/proc/self/status"), "\nPPid:");
	long parent = line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;

	return parent > 0 && !any_thread(parent, "children", lists_another_program) &&
	       any_thread(parent, "children", lists_a_child) &&
	       any_thread(parent, "wchan", sleeps_in_wait);
}
