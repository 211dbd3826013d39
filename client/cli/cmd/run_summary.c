#include "client/cli/cmd/run_summary.h"

#include "client/cli/util/cli.h"
#include "client/util/process.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int make_stats_file(struct summary *summary, const char *dir)
{
	char absolute[PATH_MAX];
	int r = path_absolute(absolute, dir);

	if (r == 0)
		r = path_join(summary->path, absolute, "cubind-tally-XXXXXX");
	if (r == 0 && (summary->fd = mkostemp(summary->path, O_CLOEXEC)) < 0)
		r = -errno;
	return r;
}

int summary_begin(struct summary *summary)
{
	const char *outer = process_variable(RUN_STATS_VARIABLE), *dir = process_variable("TMPDIR");

	snprintf(summary->outer, sizeof(summary->outer), "%s", outer ? outer : "");
	int r = dir ? make_stats_file(summary, dir) : -ENOENT;
	if (r < 0)
		r = make_stats_file(summary, "/tmp");
	if (r < 0 && make_stats_file(summary, "/dev/shm") < 0)
		return cli_fail("cannot make a file in /tmp to count compiles in: %s",
				strerror(-r));
	if (setenv(RUN_STATS_VARIABLE, summary->path, 1) == 0)
		return CLI_DONE;
	unlink(summary->path);
	return cli_fail("out of memory");
}

static void add_mark(struct summary *summary, const struct run_stats_entry *mark)
{
	if (mark->origin == ORIGIN_IN_PROCESS) {
		summary->passed++;
		summary->reasons[mark->bypass < BYPASS_COUNT ? mark->bypass : BYPASS_NONE]++;
	} else if (mark->origin == ORIGIN_COMPILED || mark->origin == ORIGIN_COALESCED) {
		summary->misses++;
		summary->shared += mark->origin == ORIGIN_COALESCED;
	} else {
		summary->hits++;
		if (mark->compile_us > mark->waited_us)
			summary->saved_us += mark->compile_us - mark->waited_us;
	}
}

int summary_finish(struct summary *summary)
{
	SCOPED(buf) marks = { 0 };
	struct run_stats_entry mark;
	/* A command that has removed the file has compiled since then uncounted. */
	int r = unlink(summary->path) < 0 ? -errno : buf_read_fd(&marks, summary->fd, SIZE_MAX / 2);

	close(summary->fd);
	setenv(RUN_STATS_VARIABLE, summary->outer, 1);
	for (size_t at = 0; r == 0 && marks.len - at >= sizeof(mark); at += sizeof(mark)) {
		memcpy(&mark, marks.data + at, sizeof(mark));
		add_mark(summary, &mark);
		run_stats_append(&mark);
	}
	return r < 0 ? cli_fail("the count of compiles in %s is lost: %s", summary->path,
				strerror(-r))
		     : CLI_DONE;
}

static void put_count(struct buf *line, uint64_t count, const char *one, const char *many)
{
	buf_printf(line, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

static void describe(const struct summary *summary, struct buf *line)
{
	const char *before = " (";

	put_count(line, summary->hits, "hit, ", "hits, ");
	put_count(line, summary->misses, "miss", "misses");
	if (summary->shared)
		buf_printf(line, " (%" PRIu64 " shared a compile)", summary->shared);
	buf_printf(line, ", %" PRIu64 " passed through", summary->passed);
	for (enum bypass reason = 0; reason < BYPASS_COUNT; reason++) {
		if (!summary->reasons[reason])
			continue;
		buf_printf(line, "%s%s: %" PRIu64, before, bypass_name(reason),
			   summary->reasons[reason]);
		before = ", ";
	}
	buf_printf(line, "%s; %.2f s saved", summary->passed ? ")" : "",
		   (double)summary->saved_us / 1e6);
}

void summary_print(const struct summary *summary)
{
	SCOPED(buf) line = { 0 };

	if (summary->hits + summary->misses + summary->passed)
		describe(summary, &line);
	else
		buf_append_text(&line,
				"no compile was seen. The program made none, found all in a cache "
				"of its own, or uses no compiler that cubind caches.");
	fprintf(stderr, "cubind: %s\n", buf_text(&line) ? buf_text(&line) : "out of memory");
}
