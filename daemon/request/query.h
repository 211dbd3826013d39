/*
 * One client's request, from its arrival to its answer.
 *
 * A query's state says what it is waiting for, and makes no promise of what comes next. Whenever
 * it is woken it looks at its slot afresh, and checks a variant that it has not seen, waits for a
 * job that may suit it, asks the remote, queues, or compiles. So nothing has to be undone when a
 * job fails or an entry goes, and a wake too many is harmless.
 */
#ifndef CUBIND_DAEMON_REQUEST_QUERY_H
#define CUBIND_DAEMON_REQUEST_QUERY_H

#include "daemon/request/job.h"
#include "daemon/ahead/services.h"

enum query_state {
	QUERY_LOOKING, /* it waits for nothing, and is about to decide */
	QUERY_HASHING, /* off the loop, which must leave its memory alone */
	QUERY_READING, /* the store or the bundles */
	QUERY_CHECKING, /* a trace: its client owes an answer */
	QUERY_COALESCING, /* with another's job */
	QUERY_FETCHING, /* from the remote */
	QUERY_QUEUED,
	QUERY_COMPILING, /* by a job, or under a lease */
	QUERY_SAVING, /* what its job has made */
	QUERY_DONE,
};

/* What queries work with. */
struct queries {
	struct memcache *memcache;
	struct writeback *writeback;
	struct tier *tier;
	struct scheduler *scheduler;
	struct jobs *jobs;
	struct workqueue *hash_queue;
	struct services *services;
};

/* Handles a MSG_COMPILE. */
void query_start(const struct queries *queries, struct connection *client, struct span message);
/* Of the client's latest query. */
enum query_state query_state_of(const struct connection *client);
/* Advances the queries that were woken, and gives free workers to those that are queued. */
void queries_advance(const struct queries *queries);

#endif
