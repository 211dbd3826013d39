/* What `cubinctl stats` counts. Counters are stored by name, so their order is free to change. */
#ifndef CUBIND_DAEMON_UTIL_COUNTERS_H
#define CUBIND_DAEMON_UTIL_COUNTERS_H

#include "compiler/adapters.h"
#include "proto/latency.h"
#include "proto/message.h"
#include "proto/request.h"

#include <stdatomic.h>

enum miss_reason {
	MISSED_FIRST_SIGHT,
	MISSED_FILE_CHANGED,
	MISSED_FILE_SHADOWED,
	MISSED_FILE_MOVED, /* it has appeared or gone, or is another kind of thing */
	MISSED_SOURCE,
	MISSED_HEADER,
	MISSED_OPTION,
	MISSED_ARCH,
	MISSED_NAME_EXPRESSION,
	MISSED_LINK_INPUT,
	MISSED_COMPILER,
	MISSED_PLACE,
	MISSED_EVICTED,
	MISSED_REMOVED,
	MISSED_DAMAGED,
	MISSED_UNTRUSTED,
	MISSED_NOT_STORED,
	MISSED_UNKNOWN,
	MISS_REASON_COUNT
};

#define COUNTED_COMPILERS (REQUEST_KIND_END + ADAPTERS_MAX)

/* A histogram is a counter for each bucket, and then their sum in microseconds. */
#define HISTOGRAM_COUNTERS (LATENCY_BUCKETS + 1)

enum counter {
	/* A request that is answered is exactly one of these four. */
	COUNT_HITS,
	COUNT_MISSES,
	COUNT_COALESCED,
	COUNT_LINK_STEPS,

	COUNT_COMPILES,
	COUNT_PREFIX_COMPILES, /* among the compiles */
	COUNT_PREFIX_BUILDS,
	COUNT_WORKER_FAILURES,
	COUNT_SAVED_US,
	COUNT_BUNDLE_HITS, /* among the hits, as are remote hits */
	COUNT_REMOTE_HITS,
	COUNT_REMOTE_MISSES,
	COUNT_REMOTE_ERRORS,
	COUNT_REMOTE_REFUSED,
	COUNT_REMOTE_UPLOADS,
	COUNT_REMOTE_WAITS,
	COUNT_AHEAD_FETCHED,
	COUNT_AHEAD_COMPILED,
	COUNT_AHEAD_USED,
	COUNT_BUNDLE_REFUSED,
	COUNT_CORRUPT,
	COUNT_EVICTIONS,
	COUNT_STORE_ERRORS,
	COUNT_REFUSED,
	COUNT_TOOLKIT_MISSING,
	COUNT_BYPASSED,
	COUNT_BYPASSED_FOR, /* plus an enum bypass */
	COUNT_MISSED_FOR = COUNT_BYPASSED_FOR + BYPASS_COUNT, /* plus an enum miss_reason */
	/* Hits, then misses, then coalesced requests; each plus its index for compiler_at. */
	COUNT_BY_COMPILER = COUNT_MISSED_FOR + MISS_REASON_COUNT,
	COUNT_HIT_LATENCY = COUNT_BY_COMPILER + COUNT_LINK_STEPS * COUNTED_COMPILERS,
	COUNT_MISS_LATENCY = COUNT_HIT_LATENCY + HISTOGRAM_COUNTERS,
	COUNTER_COUNT = COUNT_MISS_LATENCY + HISTOGRAM_COUNTERS
};

/* Any thread may add to a value. */
struct counters {
	_Atomic uint64_t values[COUNTER_COUNT];
};

struct counter_name {
	char text[40];
};

/* Adds one to COUNT_HITS, _MISSES or _COALESCED, in all and for the request's compiler. */
void counters_count(struct counters *counters, enum counter outcome, const struct request *request);

/* Empty for a counter that is not in use. */
struct counter_name counter_name(enum counter counter);
/* Lower-case words, fit for a counter's name. */
const char *miss_reason_name(enum miss_reason reason);

/* `histogram` is COUNT_HIT_LATENCY or COUNT_MISS_LATENCY. */
static inline void counters_time(struct counters *counters, enum counter histogram, uint64_t micros)
{
	counters->values[histogram + latency_bucket(micros)]++;
	counters->values[histogram + LATENCY_BUCKETS] += micros;
}

#endif
