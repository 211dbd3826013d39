/* A run as a timeline, in the JSON that Perfetto and Chrome's tracing open. */
#include "client/cli/cmd/report.h"
#include "client/cli/util/atomic_file.h"
#include "client/cli/util/cli.h"
#include "proto/util/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#define ROWS_MAX 64

/* Slices of one row may not overlap, so a process has as many rows as it needs. */
struct process {
	int64_t busy_until_us[ROWS_MAX];
};

/* A thread's id must differ from those of other processes. */
static uint64_t take_row(struct process *process, const struct run_event *event)
{
	uint64_t row = 0;

	while (row + 1 < ROWS_MAX && process->busy_until_us[row] > event_began_us(event))
		row++;
	process->busy_until_us[row] = event->ended_us;
	return event->pid + (row << 22);
}

static void put_process(FILE *out, const struct run_event *event)
{
	fprintf(out,
		",\n{\"ph\": \"M\", \"name\": \"process_name\", \"pid\": %" PRIu32
		", \"args\": {\"name\": ",
		event->pid);
	cli_print_json(out, event->is_work_ahead ? "work ahead" : event->program);
	fputs("}}", out);
}

static void put_slice(FILE *out, const struct run_event *event, uint64_t thread, int64_t zero_us)
{
	enum outcome outcome = event_outcome(event);

	if (outcome == OUTCOME_WORK_AHEAD)
		outcome = event->ahead == AHEAD_FETCHED ? OUTCOME_FETCHED : OUTCOME_COMPILED;
	fprintf(out,
		",\n{\"ph\": \"X\", \"pid\": %" PRIu32 ", \"tid\": %" PRIu64 ", \"ts\": %" PRId64
		", \"dur\": %" PRIu64 ", \"cat\": \"%s\", \"name\": ",
		event->pid, thread, event_began_us(event) - zero_us, event->waited_us,
		outcome_name(outcome));
	cli_print_json(out, *event->name ? event->name : event->compiler);
	fprintf(out,
		", \"args\": {\"outcome\": \"%s\", \"compile_microseconds\": %" PRIu64
		", \"compiler\": ",
		outcome_name(outcome), event->compile_us);
	cli_print_json(out, event->compiler);
	fputs(", \"cause\": ", out);
	cli_print_json(out, event->cause);
	fputs("}}", out);
}

static bool put_events(FILE *out, const struct report *report)
{
	const struct timeline *timeline = &report->timeline;
	int64_t zero_us =
		timeline->count ? MIN(report->started_us, event_began_us(timeline->events)) : 0;
	SCOPED(arena) arena = { 0 };
	struct table processes = { 0 };

	/* The timeline begins at its first mark. */
	uint32_t first = timeline->count ? timeline->events->pid : 0;
	fprintf(out,
		"{\"traceEvents\": [\n{\"ph\": \"i\", \"pid\": %" PRIu32 ", \"tid\": %" PRIu32
		", \"ts\": 0, \"name\": \"start\"}",
		first, first);
	for (const struct run_event *event = timeline->events;
	     event < timeline->events + timeline->count; event++) {
		struct span pid = span_of(&event->pid, sizeof(event->pid));
		struct process *process = table_get(&processes, pid);
		if (!process) {
			process = arena_array(&arena, 1, sizeof(*process));
			if (!table_put(&processes, &arena, pid, process))
				return false;
			put_process(out, event);
		}
		put_slice(out, event, take_row(process, event), zero_us);
	}
	fputs("]}\n", out);
	return true;
}

int report_write_trace(const struct report *report, const char *path)
{
	char *text = NULL;
	size_t len = 0;
	FILE *out = open_memstream(&text, &len);
	bool whole = out && put_events(out, report);

	if (out && fclose(out) != 0)
		whole = false;
	int status = whole ? cli_write_file(path, span_of(text, len)) : cli_fail("out of memory");
	free(text);
	return status;
}
