/*
 * What follows a miss once its client has its answer: it is explained, counted by its reason and
 * written in the store's history, with its request. That happens on the write queue, so it holds up
 * neither the loop nor a lookup.
 */
#ifndef CUBIND_DAEMON_EXPLAIN_MISS_LOG_H
#define CUBIND_DAEMON_EXPLAIN_MISS_LOG_H

#include "daemon/cache/writeback.h"
#include "daemon/entry/submission.h"
#include "daemon/util/blob.h"

struct miss {
	struct submission *submission;
	struct blob *cwd; /* the client's, if it told the job; or NULL */
	struct variant *made; /* or NULL */
	enum failure failure; /* with neither this nor `made`, the client went away */
	struct blob *stopped_at; /* the path at which the latest variant did not hold; or NULL */
};

/* Takes references of its own. */
void miss_log(struct writeback *writeback, struct counters *counters, const struct slot *slot,
	      const struct miss *miss);

#endif
