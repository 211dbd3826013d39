/* cubinctl stats. The daemon's first row holds counters, and the others the present state. */
#include "client/cli/cmd/stats.h"

#include "client/cli/cmd/commands.h"
#include "client/cli/util/nvidia_cache.h"
#include "client/cli/util/terminal.h"
#include "client/rpc/connect.h"
#include "proto/util/units.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#define WATCH_MS 2000

struct stats_run {
	void (*print)(const struct stats *stats);
	uint64_t interval_ms; /* 0 unless given */
	bool watch;
	bool zero;
};

bool stats_is_breakdown(const char *name)
{
	bool is = text_starts_with(name, MISSED_PREFIX) || text_starts_with(name, BYPASSED_PREFIX);

	for (size_t i = 0; i < COUNT_OF(stats_outcomes); i++)
		is |= text_starts_with(name, stats_outcomes[i]);
	return is;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = (histogram->count * percent + 99) / 100, seen = 0;

	for (size_t bucket = 0; rank && bucket < LATENCY_BUCKETS; bucket++)
		if ((seen += histogram->buckets[bucket]) >= rank)
			return latency_limit(bucket);
	return 0;
}

static void read_histogram(struct histogram *histogram, struct span row)
{
	struct cell cell;
	uint64_t limit;

	histogram->sum_us = row_number(row, "sum");
	for (struct reader cells = reader_of(row); row_next_cell(&cells, &cell);) {
		if (!parse_count(cell.name, &limit))
			continue;
		histogram->buckets[latency_bucket(limit)] += cell.number;
		histogram->count += cell.number;
	}
}

static void print_json(const struct stats *stats)
{
	SCOPED(buf) row = { 0 };
	char name[48];

	buf_append(&row, stats->counters.data, stats->counters.len);
	buf_append(&row, stats->state.data, stats->state.len);
	for (size_t i = 0; i < COUNT_OF(stats->latencies); i++) {
		const struct histogram *latency = &stats->latencies[i];
		for (size_t j = 0; j < COUNT_OF(stats_percentiles); j++) {
			snprintf(name, sizeof(name), "%s_p%u_microseconds", latency->of,
				 stats_percentiles[j]);
			row_put_number(&row, name,
				       histogram_percentile(latency, stats_percentiles[j]));
		}
	}
	cli_print_json_row(stdout, buf_span(&row));
	putchar('\n');
}

void stats_read(struct stats *stats, struct span reply, struct buf *state)
{
	struct field field;
	char path[PATH_MAX];

	*stats = (struct stats){ .latencies = { { .of = "hit" }, { .of = "miss" } } };
	for (struct reader fields = reader_of(reply); field_next(&fields, &field);) {
		if (field.tag == TAG_ROW && !stats->counters.data)
			stats->counters = field.value;
		else if (field.tag == TAG_ROW)
			buf_append(state, field.value.data, field.value.len);
		for (size_t i = 0; field.tag == TAG_LATENCY && i < COUNT_OF(stats->latencies); i++)
			if (strcmp(row_text(field.value, "of"), stats->latencies[i].of) == 0)
				read_histogram(&stats->latencies[i], field.value);
	}
	if (nvidia_cache_locate(path))
		row_put_number(state, "nvidia_cache_bytes", nvidia_cache_size(path));
	stats->state = buf_span(state);
}

static void stats_print_metrics(const struct stats *stats)
{
	stats_write_metrics(stdout, stats);
}

static void print_reply(const struct stats_run *run, struct span reply)
{
	SCOPED(buf) state = { 0 };
	struct stats stats;

	stats_read(&stats, reply, &state);
	run->print(&stats);
}

/* It outlasts its daemon, and does not undo a `cubinctl stop` by starting another. */
static int watch(const struct stats_run *run, struct buf *storage, struct span reply)
{
	struct command command = { .name = "stats", .connect_flags = CONNECT_NO_START };
	bool for_people = run->print == stats_print_text;
	uint64_t pause_ms = run->interval_ms ? run->interval_ms : WATCH_MS;
	bool redraw = for_people && terminal_is_capable(stdout);
	struct why why;

	for (int r = 0, before = 0;; before = r, r = rpc_command(&command, storage, &reply, &why)) {
		if (r == 0 && redraw)
			fputs("\033[H\033[J", stdout);
		if (r == 0)
			print_reply(run, reply);
		else if (!before)
			cli_fail("%s; waiting for it", why.text);
		if (r == 0 && for_people && !redraw)
			putchar('\n');
		if (fflush(stdout) != 0)
			return cli_fail("cannot write to standard output: %s", strerror(errno));
		poll(NULL, 0, pause_ms < INT_MAX ? (int)pause_ms : INT_MAX);
	}
}

static int run_stats(int argc, char **argv)
{
	struct stats_run run = { .print = stats_print_text };
	SCOPED(buf) storage = { 0 };
	struct span reply;
	bool json = false, prometheus = false;
	const struct cli_flag flags[] = {
		{ "json", CLI_SWITCH, .target = &json },
		{ "prometheus", CLI_SWITCH, .target = &prometheus },
		{ "watch", CLI_SWITCH, .target = &run.watch },
		{ "interval", CLI_DURATION, .target = &run.interval_ms },
		{ "zero", CLI_SWITCH, .target = &run.zero },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 0);
	if (json && prometheus)
		return cli_usage_error("--json and --prometheus do not go together");
	if (json || prometheus)
		run.print = json ? print_json : stats_print_metrics;
	if (run.interval_ms && !run.watch)
		return cli_usage_error("--interval goes with --watch");
	if (run.watch && (run.zero || run.print == stats_print_metrics))
		return cli_usage_error("--watch does not go with %s",
				       run.zero ? "--zero" : "--prometheus");

	int status = cli_ask(&(struct command){ .name = "stats" }, &storage, &reply);
	if (status == CLI_DONE && run.watch)
		status = watch(&run, &storage, reply);
	else if (status == CLI_DONE)
		print_reply(&run, reply);
	if (status == CLI_DONE && run.zero)
		status = cli_ask(&(struct command){ .name = "zero" }, &storage, &reply);
	return status;
}

const struct cli_command cli_stats = {
	.name = "stats",
	.usage = "[--json | --prometheus] [--watch [--interval TIME]] [--zero]",
	.summary = "Print the hit rate, the size, latencies and the reasons for misses",
	.help = "Counters outlive a restart.\n\n"
		"  --json            one JSON object\n"
		"  --prometheus      Prometheus's text format\n"
		"  --watch           again and again, until interrupted; JSON comes one a line\n"
		"  --interval TIME   how often: 500ms, 5s, 1m; the default is 2s\n"
		"  --zero            then set the counters to zero\n",
	.run = run_stats,
};
