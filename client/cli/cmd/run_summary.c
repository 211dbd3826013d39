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
	const char *outer = process_variable(TALLY_VARIABLE), *dir = process_variable("TMPDIR");

	snprintf(summary->outer, sizeof(summary->outer), "%s", outer ? outer : "");
	int r = dir ? make_stats_file(summary, dir) : -ENOENT;
	if (r < 0)
		r = make_stats_file(summary, "/tmp");
	if (r < 0 && make_stats_file(summary, "/dev/shm") < 0)
		return cli_fail("cannot make a file in /tmp to count compiles in: %s",
				strerror(-r));
	if (setenv(TALLY_VARIABLE, summary->path, 1) == 0)
		return CLI_DONE;
	unlink(summary->path);
	return cli_fail("out of memory");
}

int summary_finish(struct summary *summary)
{
	SCOPED(buf) marks = { 0 };
	SCOPED(timeline) timeline = { 0 };
	/* A command that has removed the file has compiled since then uncounted. */
	int r = unlink(summary->path) < 0 ? -errno : buf_read_fd(&marks, summary->fd, SIZE_MAX / 2);

	close(summary->fd);
	setenv(TALLY_VARIABLE, summary->outer, 1);
	if (r == 0 && !timeline_read(&timeline, buf_span(&marks)))
		r = -ENOMEM;
	run_log_add_to_tally(buf_span(&marks));
	summary->totals = timeline_totals(&timeline, (struct event_filter){ 0 });
	const uint64_t *counts = summary->totals.counts;
	summary->hits = counts[OUTCOME_HIT] + counts[OUTCOME_FETCHED];
	summary->compiled = counts[OUTCOME_COMPILED] + counts[OUTCOME_PASSED];
	summary->saved_us = timeline_saved_us(&timeline);
	return r < 0 ? cli_fail("the count of compiles in %s is lost: %s", summary->path,
				strerror(-r))
		     : CLI_DONE;
}

static void put_count(struct buf *line, uint64_t count, const char *one, const char *many)
{
	buf_printf(line, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

static void describe_ahead(const struct totals *totals, struct buf *line)
{
	static const char *const verbs[] = {
		[AHEAD_FETCHED] = "fetched", [AHEAD_COMPILED] = "compiled"
	};

	for (enum ahead how = AHEAD_FETCHED; how <= AHEAD_COMPILED; how++)
		if (totals->came_ahead[how])
			buf_printf(line, "; %" PRIu64 " %s ahead, %" PRIu64 " of them used",
				   totals->came_ahead[how], verbs[how], totals->used_ahead[how]);
}

static void describe(const struct summary *summary, struct buf *line)
{
	const struct totals *totals = &summary->totals;
	uint64_t passed = totals->counts[OUTCOME_PASSED];
	const char *before = " (";

	put_count(line, summary->hits, "hit, ", "hits, ");
	put_count(line, totals->counts[OUTCOME_COMPILED], "miss", "misses");
	if (totals->shared)
		buf_printf(line, " (%" PRIu64 " shared a compile)", totals->shared);
	buf_printf(line, ", %" PRIu64 " passed through", passed);
	for (enum bypass reason = 0; reason < BYPASS_COUNT; reason++) {
		if (!totals->reasons[reason])
			continue;
		buf_printf(line, "%s%s: %" PRIu64, before, bypass_name(reason),
			   totals->reasons[reason]);
		before = ", ";
	}
	buf_printf(line, "%s; %.2f s saved", passed ? ")" : "", (double)summary->saved_us / 1e6);
	describe_ahead(totals, line);
}

void summary_print(const struct summary *summary)
{
	SCOPED(buf) line = { 0 };

	if (summary->hits + summary->compiled)
		describe(summary, &line);
	else
		buf_append_text(&line,
				"no compile was seen. The program made none, found all in a cache "
				"of its own, or uses no compiler that cubind caches.");
	fprintf(stderr, "cubind: %s\n", buf_text(&line) ? buf_text(&line) : "out of memory");
}
