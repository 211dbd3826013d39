/* Blocking work with the remote, over a connection from a pool. */
#ifndef CUBIND_DAEMON_REMOTE_TASK_H
#define CUBIND_DAEMON_REMOTE_TASK_H

#include "daemon/util/workqueue.h"
#include "daemon/remote/objects.h"

#include <pthread.h>

/* What all tasks share. */
struct conn_pool {
	struct backend *backend;
	const struct keyring *keyring;
	struct counters *counters;
	uint64_t timeout_us;
	atomic_bool down; /* queued tasks are skipped, unless they are `even_if_down` */
	atomic_bool stop; /* all queued tasks are skipped, and running ones give up */

	pthread_mutex_t mutex;
	struct buf idle; /* an array of struct backend_conn * */
};

struct remote_task {
	int (*work)(struct remote_task *task, struct objects *objects); /* on the work queue */
	void (*done)(struct remote_task *task); /* then on the loop */
	bool even_if_down;

	int outcome; /* what `work` returned; -ECANCELED if it was not called */
	char *trouble; /* the sentences of `objects`, or NULL; they are freed after `done` */
	char *refusal;

	struct work_item item;
	struct conn_pool *conn_pool;
	struct deadline deadline;
};

/* Blocks. */
void conn_pool_close_idle(struct conn_pool *conn_pool);
void conn_pool_deinit(struct conn_pool *conn_pool);

void remote_task_start(struct remote_task *task, struct conn_pool *conn_pool,
		       struct workqueue *queue);
/* Whether it has overrun its time, as only a stuck name lookup can make it do. */
bool remote_task_is_overdue(const struct remote_task *task);

#endif
