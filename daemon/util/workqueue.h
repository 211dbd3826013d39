/*
 * Threads for one kind of blocking work. Unlike libuv's shared pool, a lane that is stuck on a
 * slow disk or server holds up no other. With one thread, chores run in the order given.
 */
#ifndef CUBIND_DAEMON_UTIL_WORKQUEUE_H
#define CUBIND_DAEMON_UTIL_WORKQUEUE_H

#include "proto/util/list.h"

#include <uv.h>

struct chore {
	void (*work)(struct chore *chore); /* on the lane */
	void (*done)(struct chore *chore); /* then on the loop; frees the chore */
	struct list link;
};

struct lane;

struct lane *lane_new(uv_loop_t *loop, unsigned threads);
/* From the loop's thread. */
void lane_submit(struct lane *lane, struct chore *chore);
/* How many chores have not had their `done` yet. */
size_t lane_pending(const struct lane *lane);
/* The lane frees itself once no chore is pending; a `done` may still submit more. */
void lane_close(struct lane *lane);

#endif
