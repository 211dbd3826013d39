#include "daemon/util/workqueue.h"

#include "daemon/util/alloc.h"

#include <stdlib.h>

struct workqueue {
	uv_async_t finished_signal;
	size_t pending;
	bool closing;

	uv_mutex_t mutex; /* guards what follows */
	uv_cond_t wake;
	struct list waiting;
	struct list finished;
	bool quit;

	unsigned threads_wanted; /* from the first work item on */
	unsigned thread_count;
	uv_thread_t threads[];
};

static void workqueue_work(void *argument)
{
	struct workqueue *queue = argument;

	uv_mutex_lock(&queue->mutex);
	while (!queue->quit) {
		struct list *link = list_pop(&queue->waiting);
		if (!link) {
			uv_cond_wait(&queue->wake, &queue->mutex);
			continue;
		}
		uv_mutex_unlock(&queue->mutex);
		struct work_item *item = CONTAINER_OF(link, struct work_item, link);
		item->work(item);
		uv_mutex_lock(&queue->mutex);
		list_append(&queue->finished, link);
		uv_async_send(&queue->finished_signal);
	}
	uv_mutex_unlock(&queue->mutex);
}

static void workqueue_on_closed(uv_handle_t *handle)
{
	struct workqueue *queue = handle->data;

	uv_cond_destroy(&queue->wake);
	uv_mutex_destroy(&queue->mutex);
	free(queue);
}

static void workqueue_on_finished(uv_async_t *signal)
{
	struct workqueue *queue = signal->data;

	for (;;) {
		uv_mutex_lock(&queue->mutex);
		struct list *link = list_pop(&queue->finished);
		uv_mutex_unlock(&queue->mutex);
		if (!link)
			break;
		struct work_item *item = CONTAINER_OF(link, struct work_item, link);
		queue->pending--;
		item->done(item);
	}
	if (!queue->closing || queue->pending)
		return;

	uv_mutex_lock(&queue->mutex);
	queue->quit = true;
	uv_cond_broadcast(&queue->wake);
	uv_mutex_unlock(&queue->mutex);
	for (unsigned i = 0; i < queue->thread_count; i++)
		uv_thread_join(&queue->threads[i]);
	uv_close((uv_handle_t *)signal, workqueue_on_closed);
}

struct workqueue *workqueue_new(uv_loop_t *loop, unsigned threads)
{
	struct workqueue *queue =
		must(calloc(1, sizeof(*queue) + threads * sizeof(queue->threads[0])));

	list_init(&queue->waiting);
	list_init(&queue->finished);
	must_succeed(uv_mutex_init(&queue->mutex));
	must_succeed(uv_cond_init(&queue->wake));
	must_succeed(uv_async_init(loop, &queue->finished_signal, workqueue_on_finished));
	queue->finished_signal.data = queue;
	queue->threads_wanted = threads;
	return queue;
}

void workqueue_submit(struct workqueue *queue, struct work_item *item)
{
	for (; queue->thread_count < queue->threads_wanted; queue->thread_count++)
		must_succeed(uv_thread_create(&queue->threads[queue->thread_count], workqueue_work,
					      queue));
	queue->pending++;
	list_init(&item->link);
	uv_mutex_lock(&queue->mutex);
	list_append(&queue->waiting, &item->link);
	uv_mutex_unlock(&queue->mutex);
	uv_cond_signal(&queue->wake);
}

size_t workqueue_pending(const struct workqueue *queue)
{
	return queue->pending;
}

void workqueue_close(struct workqueue *queue)
{
	queue->closing = true;
	uv_async_send(&queue->finished_signal);
}
