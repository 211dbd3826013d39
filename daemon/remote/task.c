#include "daemon/remote/task.h"

#include "daemon/util/alloc.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define OVERDUE_US 500000

/* The one used last, so that a quiet daemon keeps to one connection. */
static struct backend_conn *take_idle(struct conn_pool *conn_pool)
{
	void *link = NULL;

	pthread_mutex_lock(&conn_pool->mutex);
	if (conn_pool->idle.len) {
		conn_pool->idle.len -= sizeof(link);
		memcpy(&link, conn_pool->idle.data + conn_pool->idle.len, sizeof(link));
	}
	pthread_mutex_unlock(&conn_pool->mutex);
	return link;
}

static void leave_idle(struct conn_pool *conn_pool, void *link)
{
	pthread_mutex_lock(&conn_pool->mutex);
	buf_append(&conn_pool->idle, &link, sizeof(link));
	must_succeed(conn_pool->idle.failed ? -ENOMEM : 0);
	pthread_mutex_unlock(&conn_pool->mutex);
}

void conn_pool_close_idle(struct conn_pool *conn_pool)
{
	for (struct backend_conn *link; (link = take_idle(conn_pool));)
		backend_conn_free(link);
}

void conn_pool_deinit(struct conn_pool *conn_pool)
{
	conn_pool_close_idle(conn_pool);
	buf_deinit(&conn_pool->idle);
	pthread_mutex_destroy(&conn_pool->mutex);
	backend_free(conn_pool->backend);
}

static void task_work(struct work_item *item)
{
	struct remote_task *task = CONTAINER_OF(item, struct remote_task, item);
	struct conn_pool *conn_pool = task->conn_pool;

	if (conn_pool->stop || (conn_pool->down && !task->even_if_down))
		return;
	struct objects objects = { .link = take_idle(conn_pool),
				   .keyring = keyring_latest(conn_pool->keyring),
				   .counters = conn_pool->counters };
	if (!objects.link)
		objects.link = backend_conn_new(conn_pool->backend);
	objects.link->deadline = &task->deadline;
	objects.link->why = &objects.why;
	task->outcome = task->work(task, &objects);
	/* At once, or this thread would set out on the next task before the loop had heard. */
	if (task->outcome < 0)
		conn_pool->down = true;
	task->trouble = objects.why.text[0] ? must(strdup(objects.why.text)) : NULL;
	task->refusal = objects.refusal.text[0] ? must(strdup(objects.refusal.text)) : NULL;
	leave_idle(conn_pool, objects.link);
}

static void task_done(struct work_item *item)
{
	struct remote_task *task = CONTAINER_OF(item, struct remote_task, item);
	char *trouble = task->trouble, *refusal = task->refusal;

	task->done(task);
	free(trouble);
	free(refusal);
}

void remote_task_start(struct remote_task *task, struct conn_pool *conn_pool,
		       struct workqueue *queue)
{
	task->item = (struct work_item){ .work = task_work, .done = task_done };
	task->conn_pool = conn_pool;
	task->outcome = -ECANCELED;
	task->trouble = task->refusal = NULL;
	task->deadline =
		(struct deadline){ .timeout_us = conn_pool->timeout_us, .stop = &conn_pool->stop };
	workqueue_submit(queue, &task->item);
}

bool remote_task_is_overdue(const struct remote_task *task)
{
	uint64_t deadline = task->deadline.deadline_us;

	return deadline && monotonic_us() > deadline + OVERDUE_US;
}
