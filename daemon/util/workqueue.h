/*
 * Threads for one kind of blocking work. Unlike libuv's shared pool, a work queue that is stuck on
 * a slow disk or server holds up no other. With one thread, work items run in the order given.
 */
#ifndef CUBIND_DAEMON_UTIL_WORKQUEUE_H
#define CUBIND_DAEMON_UTIL_WORKQUEUE_H

#include "proto/util/list.h"

#include <uv.h>

struct work_item {
	void (*work)(struct work_item *item); /* on the work queue */
	void (*done)(struct work_item *item); /* then on the loop; frees the work item */
	struct list link;
};

struct workqueue;

struct workqueue *workqueue_new(uv_loop_t *loop, unsigned threads);
/* From the loop's thread. */
void workqueue_submit(struct workqueue *queue, struct work_item *item);
/* How many work items have not had their `done` yet. */
size_t workqueue_pending(const struct workqueue *queue);
/* The work queue frees itself once no work item is pending; a `done` may still submit more. */
void workqueue_close(struct workqueue *queue);

#endif
