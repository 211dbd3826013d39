#include "client/cli/util/timeline.h"

#include "proto/util/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A thread of some process, which asks for one thing after another. */
struct track {
	int64_t process_started_us; /* with the next two, its key */
	uint32_t pid, thread;
	int64_t ended_us;
	uint64_t saved_us;
};

int64_t event_began_us(const struct run_event *event)
{
	return event->ended_us - (int64_t)event->waited_us;
}

enum outcome event_outcome(const struct run_event *event)
{
	if (event->is_work_ahead)
		return OUTCOME_WORK_AHEAD;
	if (event->origin == ORIGIN_IN_PROCESS)
		return OUTCOME_PASSED;
	if (event->origin == ORIGIN_COMPILED || event->origin == ORIGIN_COALESCED)
		return OUTCOME_COMPILED;
	return event->origin == ORIGIN_REMOTE && !event->ahead ? OUTCOME_FETCHED : OUTCOME_HIT;
}

uint64_t wait_add(struct wait *wait, const struct run_event *event)
{
	if (event->ended_us > wait->until_us) {
		wait->total_us +=
			(uint64_t)(event->ended_us - MAX(event_began_us(event), wait->until_us));
		wait->until_us = event->ended_us;
	}
	return wait->total_us;
}

static int compare_times(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int by_beginning(const void *left, const void *right)
{
	return compare_times(event_began_us(left), event_began_us(right));
}

bool timeline_read(struct timeline *timeline, struct span log)
{
	struct reader reader = reader_of(log);
	struct buf events = { 0 };

	for (struct run_event event; run_log_next(&reader, &event);)
		if (event.origin)
			buf_append(&events, &event, sizeof(event));
	*timeline = (struct timeline){ (struct run_event *)events.data,
				       events.len / sizeof(struct run_event) };
	if (timeline->count)
		qsort(timeline->events, timeline->count, sizeof(struct run_event), by_beginning);
	return !events.failed;
}

void timeline_deinit(struct timeline *timeline)
{
	free(timeline->events);
}

static bool is_selected(const struct run_event *event, struct event_filter filter)
{
	return (!filter.compiler || strcmp(filter.compiler, event->compiler) == 0) &&
	       (!filter.reason || strcmp(filter.reason, event->reason) == 0) &&
	       (!filter.outcomes || (filter.outcomes & 1U << event_outcome(event)));
}

struct totals timeline_totals(const struct timeline *timeline, struct event_filter filter)
{
	struct totals totals = { 0 };
	struct wait wait = { 0 };

	for (size_t i = 0; i < timeline->count; i++) {
		const struct run_event *event = &timeline->events[i];
		if (!is_selected(event, filter))
			continue;
		totals.counts[event_outcome(event)]++;
		if (event->ahead <= AHEAD_COMPILED)
			(event->is_work_ahead ? totals.came_ahead
					      : totals.used_ahead)[event->ahead]++;
		if (event->is_work_ahead)
			continue;
		totals.shared += event->origin == ORIGIN_COALESCED;
		totals.reasons[event->bypass] += event->origin == ORIGIN_IN_PROCESS;
		totals.waited_us = wait_add(&wait, event);
	}
	/* The run may have ended before the work ahead had logged all that it did. */
	for (enum ahead how = AHEAD_FETCHED; how <= AHEAD_COMPILED; how++)
		totals.came_ahead[how] = MAX(totals.came_ahead[how], totals.used_ahead[how]);
	return totals;
}

static int by_process_start(const void *left, const void *right)
{
	return compare_times((*(struct track *const *)left)->process_started_us,
			     (*(struct track *const *)right)->process_started_us);
}

/* `tracks` has room for one for each event. Returns how many there are. */
static size_t find_tracks(const struct timeline *timeline, struct arena *arena,
			  struct track **tracks)
{
	struct table known = { 0 };

	for (size_t i = 0; i < timeline->count; i++) {
		const struct run_event *event = &timeline->events[i];
		struct track wanted = { .process_started_us = event->process_started_us,
					event->pid,
					event->thread };
		struct span key = span_of(&wanted, offsetof(struct track, ended_us));
		if (event->is_work_ahead)
			continue;
		struct track *track = table_get(&known, key);
		if (!track && !table_put(&known, arena, key,
					 track = tracks[known.count] = ARENA_NEW(arena, wanted)))
			break;
		track->ended_us = MAX(track->ended_us, event->ended_us);
		if ((event_outcome(event) < OUTCOME_COMPILED || event->ahead) &&
		    event->compile_us > event->waited_us)
			track->saved_us += event->compile_us - event->waited_us;
	}
	qsort(tracks, known.count, sizeof(struct track *), by_process_start);
	return known.count;
}

static size_t count_running(struct track *const *tracks, size_t latest)
{
	size_t count = 1;

	for (size_t i = 0; i < latest; i++)
		count += tracks[i]->ended_us > tracks[latest]->process_started_us;
	return count;
}

/* They are given out in order to as many slots as ever ran at once, as a build tool would do. */
static uint64_t saved_side_by_side(struct track *const *tracks, size_t count, uint64_t *slots)
{
	size_t width = 1;
	uint64_t longest = 0;

	for (size_t i = 0; i < count; i++)
		width = MAX(width, count_running(tracks, i));
	memset(slots, 0, width * sizeof(*slots));
	for (size_t i = 0; i < count; i++) {
		uint64_t *earliest = slots;
		for (uint64_t *slot = slots; slot < slots + width; slot++)
			earliest = *slot < *earliest ? slot : earliest;
		*earliest += tracks[i]->saved_us;
		longest = MAX(longest, *earliest);
	}
	return longest;
}

uint64_t timeline_saved_us(const struct timeline *timeline)
{
	SCOPED(arena) arena = { 0 };
	struct track **tracks = arena_array(&arena, timeline->count + 1, sizeof(struct track *));
	uint64_t *slots = arena_array(&arena, timeline->count + 1, sizeof(*slots)), saved_us = 0;
	size_t count = arena.failed ? 0 : find_tracks(timeline, &arena, tracks);

	for (size_t first = 0, next; first < count; first = next) {
		int64_t ended_us = tracks[first]->ended_us;
		for (next = first + 1; next < count && tracks[next]->process_started_us < ended_us;
		     next++)
			ended_us = MAX(ended_us, tracks[next]->ended_us);
		saved_us += saved_side_by_side(tracks + first, next - first, slots);
	}
	return saved_us;
}
