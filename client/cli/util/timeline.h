/* The requests of a run, and what they add up to. Time spent side by side is counted once. */
#ifndef CUBIND_CLIENT_CLI_UTIL_TIMELINE_H
#define CUBIND_CLIENT_CLI_UTIL_TIMELINE_H

#include "client/cache/run_log.h"

/* All zero is an empty one. The events point into the logs that they came from. */
struct timeline {
	struct run_event *events; /* in the order of their beginnings */
	size_t count;
};

enum outcome {
	OUTCOME_HIT,
	OUTCOME_FETCHED, /* a hit, for which the remote was waited for */
	OUTCOME_COMPILED,
	OUTCOME_PASSED,
	OUTCOME_WORK_AHEAD, /* it is no request */
	OUTCOME_COUNT
};

/* A selection of events. NULL texts and a zero mask leave out nothing but the work ahead. */
struct event_filter {
	const char *compiler;
	unsigned outcomes; /* bits of enum outcome */
	const char *reason;
};

/* The time during which any of some events was waited for. All zero is none. */
struct wait {
	uint64_t total_us;
	int64_t until_us;
};

struct totals {
	uint64_t counts[OUTCOME_COUNT];
	uint64_t shared; /* of the compiled: another request's compile answered them */
	uint64_t reasons[BYPASS_COUNT];
	uint64_t came_ahead[AHEAD_COMPILED + 1]; /* by enum ahead, as is the next */
	uint64_t used_ahead[AHEAD_COMPILED + 1];
	uint64_t waited_us;
};

/* Returns false if memory runs out. */
bool timeline_read(struct timeline *timeline, struct span log);
void timeline_deinit(struct timeline *timeline);

int64_t event_began_us(const struct run_event *event);
enum outcome event_outcome(const struct run_event *event);
/* Events must come in the order of their beginnings. Returns the total. */
uint64_t wait_add(struct wait *wait, const struct run_event *event);

struct totals timeline_totals(const struct timeline *timeline, struct event_filter filter);
/* An estimate of how much longer the run would have waited without the cache. */
uint64_t timeline_saved_us(const struct timeline *timeline);

#endif
