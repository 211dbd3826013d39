/* Adds up a run's requests, and chooses the step that would save most. */
#include "client/cli/cmd/report.h"

#include "proto/row.h"
#include "proto/util/table.h"

#include <stdlib.h>
#include <string.h>

#define SLOWEST_COUNT 10
/* A wait that is shorter than this is not worth a step. */
#define NOTICEABLE_US 50000

struct step {
	const char *name;
	const char *text;
};

const char *outcome_name(enum outcome outcome)
{
	static const char *const names[OUTCOME_COUNT] = { "hit", "fetched", "compiled", "passed",
							  "ahead" };

	return names[outcome];
}

static struct step step_for_miss(const char *reason)
{
	if (text_list_has("evicted,not_stored", ",", reason))
		return (struct step){ "make_room", "The store did not keep these kernels. Raise "
						   "CUBIND_MAX_SIZE, or free its disk." };
	if (strcmp(reason, "untrusted") == 0)
		return (struct step){ "trust_key",
				      "These kernels were there, but no trusted key had signed "
				      "them. Add the signer's public key to CUBIND_TRUST_KEY." };
	if (text_list_has("first_sight,unknown,damaged,removed", ",", reason))
		return (struct step){
			"share", "These kernels are stored now. Give new nodes a remote, a bundle "
				 "or this CUBIND_DIR, and they will not compile them."
		};
	return (struct step){
		"warm_up",
		"Something changed since these kernels were last compiled. After each change, "
		"start one replica or run `cubinctl prewarm` before the others start."
	};
}

static struct step step_for_bypass(const char *reason)
{
	if (text_list_has("no_daemon,busy,toolkit", ",", reason))
		return (struct step){
			"fix_daemon",
			"The daemon could not serve these compiles. `cubinctl doctor` says why."
		};
	return (struct step){ "remove_cause", "These compiles cannot be cached as they are. Remove "
					      "the cause that is given for them." };
}

static struct step step_for(const struct run_event *event)
{
	if (event_outcome(event) == OUTCOME_COMPILED)
		return step_for_miss(event->reason);
	if (event_outcome(event) == OUTCOME_PASSED)
		return step_for_bypass(event->reason);
	if (event_outcome(event) == OUTCOME_FETCHED)
		return (struct step){
			"fetch_ahead",
			"The run waited for the remote. Give all replicas one CUBIND_SERVICE, so "
			"that their kernels are fetched ahead, or use a bundle."
		};
	return (struct step){
		"none",
		"Nothing is left for a cache to gain. The rest of the start is not compiling."
	};
}

static void put_next_step(struct report *report)
{
	const struct timeline *timeline = &report->timeline;
	struct step best = step_for(&(struct run_event){ .origin = ORIGIN_CACHE });
	SCOPED(arena) arena = { 0 };
	struct table waits = { 0 };
	uint64_t most_us = 0;

	for (const struct run_event *event = timeline->events;
	     event < timeline->events + timeline->count; event++) {
		struct step step = step_for(event);
		struct span name = span_of_text(step.name);
		if (!table_get(&waits, name))
			table_put(&waits, &arena, name,
				  arena_array(&arena, 1, sizeof(struct wait)));
		struct wait *wait = table_get(&waits, name);
		if (wait && strcmp(step.name, "none") != 0 && wait_add(wait, event) > most_us &&
		    wait->total_us >= NOTICEABLE_US) {
			most_us = wait->total_us;
			best = step;
		}
	}
	if (!timeline->count)
		best.text = "No compile was seen. The program made none, found all in a cache of "
			    "its own, or uses no compiler that cubind caches.";
	row_put_text(&report->whole, "next_step", best.name);
	row_put_text(&report->whole, "next_step_text", best.text);
	row_put_number(&report->whole, "next_step_microseconds", most_us);
}

static void put_totals(struct buf *row, const struct totals *totals)
{
	row_put_number(row, "waited_microseconds", totals->waited_us);
	for (enum outcome outcome = 0; outcome < OUTCOME_WORK_AHEAD; outcome++)
		row_put_number(row, outcome_name(outcome), totals->counts[outcome]);
}

static void put_whole(struct report *report)
{
	struct totals totals = timeline_totals(&report->timeline, (struct event_filter){ 0 });
	struct buf *row = &report->whole;

	row_put_text(row, "service", report->service);
	row_put_number(row, "started", (uint64_t)report->started_us / 1000000);
	put_totals(row, &totals);
	row_put_number(row, "saved_microseconds", timeline_saved_us(&report->timeline));
	row_put_number(row, "ahead_fetched", totals.came_ahead[AHEAD_FETCHED]);
	row_put_number(row, "ahead_compiled", totals.came_ahead[AHEAD_COMPILED]);
	row_put_number(row, "ahead_used",
		       totals.used_ahead[AHEAD_FETCHED] + totals.used_ahead[AHEAD_COMPILED]);
	put_next_step(report);
}

static void put_compiler(struct report *report, const struct run_event *event)
{
	struct totals totals = timeline_totals(
		&report->timeline, (struct event_filter){ .compiler = event->compiler });
	size_t row = field_open(&report->compilers, TAG_ROW);

	row_put_text(&report->compilers, "compiler", event->compiler);
	put_totals(&report->compilers, &totals);
	field_close(&report->compilers, row);
}

static void put_reason(struct report *report, const struct run_event *event)
{
	enum outcome outcome = event_outcome(event);
	struct totals totals = timeline_totals(
		&report->timeline,
		(struct event_filter){ .outcomes = 1U << outcome, .reason = event->reason });
	struct buf *out = &report->reasons;
	size_t row = field_open(out, TAG_ROW);

	row_put_text(out, "outcome", outcome_name(outcome));
	row_put_text(out, "reason", event->reason);
	row_put_number(out, "count", totals.counts[outcome]);
	row_put_number(out, "waited_microseconds", totals.waited_us);
	row_put_text(out, "example", event->cause);
	field_close(out, row);
}

static void put_slow(struct buf *out, const struct run_event *event)
{
	size_t row = field_open(out, TAG_ROW);

	row_put_text(out, "name", event->name);
	row_put_text(out, "compiler", event->compiler);
	row_put_text(out, "outcome", outcome_name(event_outcome(event)));
	row_put_number(out, "waited_microseconds", event->waited_us);
	row_put_number(out, "compile_microseconds", event->compile_us);
	row_put_text(out, "cause", event->cause);
	field_close(out, row);
}

static int longest_first(const void *left, const void *right)
{
	const struct run_event *a = left, *b = right;

	return (a->waited_us < b->waited_us) - (a->waited_us > b->waited_us);
}

/* Each list is in the order of its longest wait. Ranks that ask for one entry give one line. */
static void put_lists(struct report *report)
{
	size_t count = report->timeline.count, slow = 0;
	struct table compilers = { 0 }, reasons = { 0 }, entries = { 0 };
	SCOPED(arena) arena = { 0 };
	struct run_event *events = (struct run_event *)arena_copy(
		&arena, span_of(report->timeline.events, count * sizeof(*events)));

	if (!events)
		return;
	qsort(events, count, sizeof(*events), longest_first);
	for (const struct run_event *event = events; event < events + count; event++) {
		if (event->is_work_ahead)
			continue;
		if (table_put(&compilers, &arena, span_of_text(event->compiler), event))
			put_compiler(report, event);
		if (*event->reason &&
		    table_put(&reasons, &arena,
			      span_of_text(arena_printf(&arena, "%d %s", event_outcome(event),
							event->reason)),
			      event))
			put_reason(report, event);
		if (slow < SLOWEST_COUNT &&
		    (!event->entry.len || table_put(&entries, &arena, event->entry, event))) {
			put_slow(&report->slowest, event);
			slow++;
		}
	}
}

void report_analyze(struct report *report)
{
	put_whole(report);
	put_lists(report);
}

void report_deinit(struct report *report)
{
	timeline_deinit(&report->timeline);
	buf_deinit(&report->whole);
	buf_deinit(&report->compilers);
	buf_deinit(&report->reasons);
	buf_deinit(&report->slowest);
}
