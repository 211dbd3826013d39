/*
 * Finds why a request missed: its entry has left the store, or the nearest entry differs from it.
 *
 * The nearest is sought by index, among a few entries with the same key, source or name, and only
 * among those that the user may see. All of this belongs on the write queue.
 */
#ifndef CUBIND_DAEMON_EXPLAIN_EXPLAIN_H
#define CUBIND_DAEMON_EXPLAIN_EXPLAIN_H

#include "daemon/entry/envelope.h"
#include "daemon/explain/diff.h"
#include "daemon/store/history.h"

/* The request that missed. */
struct inquiry {
	principal_id viewer; /* a principal, or PRINCIPAL_ANYONE */
	const uint8_t *key;
	struct diff_side side;
	const struct variant *made; /* NULL if the compile did not finish */
	const char *stopped_at; /* as for diff_traces */
	int64_t row; /* entries from this one on came too late to be hit */
	int64_t asked_us; /* by the wall clock */
	struct variants bundled; /* of its key, in bundles */
	struct passed_over passed_over; /* likewise of its key */
};

/* Fills in the miss's `nearest`, `reason` and `cause`, which it allocates in the arena. */
enum miss_reason explain(struct store *store, const struct inquiry *inquiry, struct past_miss *miss,
			 struct arena *arena);

#endif
