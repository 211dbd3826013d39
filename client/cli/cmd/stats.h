/* The daemon's figures at one moment, and the forms in which `cubinctl stats` prints them. */
#ifndef CUBIND_CLIENT_CLI_CMD_STATS_H
#define CUBIND_CLIENT_CLI_CMD_STATS_H

#include "proto/latency.h"
#include "proto/row.h"

#include <stdio.h>

/* A counter's name is one of these and a reason, if it counts a part of `misses` or `bypassed`. */
#define MISSED_PREFIX "missed_"
#define BYPASSED_PREFIX "bypassed_"

/* Or one of these and a compiler's name, if it counts that compiler's share. */
static const char *const stats_outcomes[] = { "hits_", "misses_", "coalesced_" };

/* Whether a counter is a part of another. */
bool stats_is_breakdown(const char *name);

struct histogram {
	const char *of; /* "hit" or "miss" */
	uint64_t buckets[LATENCY_BUCKETS];
	uint64_t count;
	uint64_t sum_us;
};

struct stats {
	struct span counters; /* a row */
	struct span state; /* a row of all that is not a counter */
	struct histogram latencies[2];
};

/* From the daemon's reply, which it borrows. The caller frees `state`. */
void stats_read(struct stats *stats, struct span reply, struct buf *state);

void stats_print_text(const struct stats *stats);
/* `stats` is NULL if the daemon does not answer. */
void stats_write_metrics(FILE *to, const struct stats *stats);

static const unsigned stats_percentiles[] = { 50, 90, 99 };

/* The limit of the bucket that holds that percentile, in microseconds; 0 if nothing was timed. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);

#endif
