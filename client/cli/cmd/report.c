/* cubinctl report: finds a run's log, and asks the daemon why its compiles missed. */
#include "client/cli/cmd/report.h"

#include "client/cli/cmd/commands.h"
#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/row.h"
#include "proto/util/io.h"
#include "proto/util/path.h"
#include "proto/util/table.h"

#include <stdlib.h>
#include <sys/param.h>

#define LOG_READ_MAX (8 << 20)
#define MISSES_MAX 10000

struct log {
	struct span events;
	const char *service;
	int64_t started_us;
	int64_t ended_us;
};

static struct log read_log(const char *path, struct arena *arena)
{
	SCOPED(buf) bytes = { 0 };
	struct log log = { .started_us = INT64_MAX };

	buf_read_file(&bytes, path, LOG_READ_MAX);
	log.events.data = (const uint8_t *)arena_copy(arena, buf_span(&bytes));
	struct reader reader = reader_of(span_of(log.events.data, log.events.data ? bytes.len : 0));
	/* A last event that is cut short would spoil those of the next log. */
	for (struct run_event event; run_log_next(&reader, &event);) {
		log.events.len = bytes.len - reader.rest.len;
		log.service = event.service;
		log.started_us = MIN(log.started_us, event.run_started_us);
		log.ended_us = MAX(log.ended_us, event.is_work_ahead ? 0 : event.ended_us);
	}
	return log;
}

static int latest_first(const void *left, const void *right)
{
	const struct log *a = left, *b = right;

	return (a->started_us < b->started_us) - (a->started_us > b->started_us);
}

/* Appends a struct log for each run, of that service unless it is NULL. */
static void read_logs(const char *service, struct buf *logs, struct arena *arena)
{
	char dir[PATH_MAX], path[PATH_MAX];
	SCOPED(buf) files = { 0 };

	if (run_log_directory(dir))
		io_list_by_time(dir, &files);
	for (size_t i = 0; i < files.len / sizeof(struct dated_file); i++) {
		if (path_join(path, dir, ((struct dated_file *)files.data)[i].name) < 0)
			continue;
		struct log log = read_log(path, arena);
		if (log.service && (!service || strcmp(log.service, service) == 0))
			buf_append(logs, &log, sizeof(log));
	}
	if (logs->len)
		qsort(logs->data, logs->len / sizeof(struct log), sizeof(struct log), latest_first);
}

/* Ranks that were started apart have a log each, and overlap in time. */
static void take_last_run(struct report *report, struct span logs, struct buf *events)
{
	const struct log *all = (const struct log *)logs.data;

	report->service = all->service;
	report->started_us = all->started_us;
	for (const struct log *log = all; log < all + logs.len / sizeof(*log); log++) {
		if (log == all || (strcmp(log->service, all->service) == 0 &&
				   log->ended_us > report->started_us)) {
			buf_append(events, log->events.data, log->events.len);
			report->started_us = log->started_us;
		}
	}
}

static void recall_misses(struct table *misses, struct buf *storage, struct arena *arena)
{
	SCOPED(buf) wishes = { 0 };
	struct span reply = { 0 }, row;
	struct why ignored;

	row_put_number(&wishes, "last", MISSES_MAX);
	if (rpc_command(&(struct command){ "explain", .data = buf_span(&wishes) }, storage, &reply,
			&ignored) != 0)
		return;
	/* The earliest comes first, and a later miss of the same entry takes its place. */
	for (struct reader rows = reader_of(reply); row_next(&rows, &row);) {
		struct span id = span_of_text(row_text(row, "id")), *known = table_get(misses, id);
		if (known)
			*known = row;
		else
			table_put(misses, arena, id, ARENA_NEW(arena, row));
	}
}

static void give_reasons(struct timeline *timeline, struct buf *storage, struct arena *arena)
{
	struct table misses = { 0 };
	char id[2 * DIGEST_SIZE + 1] = "";

	if (timeline_totals(timeline, (struct event_filter){ 0 }).counts[OUTCOME_COMPILED])
		recall_misses(&misses, storage, arena);
	for (struct run_event *event = timeline->events; event < timeline->events + timeline->count;
	     event++) {
		if (event_outcome(event) == OUTCOME_PASSED)
			event->reason = bypass_name(event->bypass);
		if (event_outcome(event) != OUTCOME_COMPILED)
			continue;
		bool has_id = event->entry.len == (size_t)2 * DIGEST_SIZE;
		hex_encode(id, has_id ? event->entry.data + DIGEST_SIZE : NULL,
			   has_id ? DIGEST_SIZE : 0);
		const struct span *row = has_id ? table_get(&misses, span_of_text(id)) : NULL;
		event->reason = row ? row_text(*row, "reason") : "unknown";
		event->cause = row ? row_text(*row, "cause") : "the daemon does not remember why";
	}
}

static int refuse(const char *service)
{
	if (service)
		return cli_fail("no run of the service %s is on record", service);
	return cli_fail(
		"no run is on record; start one with `cubinctl run`, and with the same CUBIND_DIR");
}

static int run_report(int argc, char **argv)
{
	const char *service = process_variable(SERVICE_VARIABLE), *trace = NULL;
	SCOPED(buf) logs = { 0 }, events = { 0 }, misses = { 0 };
	SCOPED(arena) arena = { 0 };
	SCOPED(report) report = { 0 };
	bool json = false;
	const struct cli_flag flags[] = {
		{ "service", CLI_TEXT, .target = &service },
		{ "json", CLI_SWITCH, .target = &json },
		{ "trace", CLI_TEXT, .target = &trace },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 0);
	read_logs(service, &logs, &arena);
	if (!logs.len)
		return refuse(service);
	take_last_run(&report, buf_span(&logs), &events);
	if (!timeline_read(&report.timeline, buf_span(&events)) || events.failed || arena.failed)
		return cli_fail("out of memory");
	give_reasons(&report.timeline, &misses, &arena);
	report_analyze(&report);
	if (trace && report_write_trace(&report, trace) != CLI_DONE)
		return CLI_FAILED;
	if (!trace || strcmp(trace, "-") != 0)
		(json ? report_print_json : report_print_text)(&report);
	return CLI_DONE;
}

const struct cli_command cli_report = {
	.name = "report",
	.usage = "[--service NAME] [--json] [--trace FILE]",
	.summary = "Say what the last run waited for, and what would save most",
	.help = "  --service NAME  that service's last run; CUBIND_SERVICE says the same\n"
		"  --json          for scripts\n"
		"  --trace FILE    also write a timeline, which Perfetto opens\n",
	.run = run_report,
};
