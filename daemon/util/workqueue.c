#include "daemon/util/workqueue.h"

#include "daemon/util/base.h"

#include <stdlib.h>

struct lane {
	uv_async_t finished_signal;
	size_t pending;
	bool closing;

	uv_mutex_t mutex; /* guards what follows */
	uv_cond_t wake;
	struct list waiting;
	struct list finished;
	bool quit;

	unsigned threads_wanted; /* from the first chore on */
	unsigned thread_count;
	uv_thread_t threads[];
};

static void lane_work(void *argument)
{
	struct lane *lane = argument;

	uv_mutex_lock(&lane->mutex);
	while (!lane->quit) {
		struct list *link = list_pop(&lane->waiting);
		if (!link) {
			uv_cond_wait(&lane->wake, &lane->mutex);
			continue;
		}
		uv_mutex_unlock(&lane->mutex);
		struct chore *chore = CONTAINER_OF(link, struct chore, link);
		chore->work(chore);
		uv_mutex_lock(&lane->mutex);
		list_append(&lane->finished, link);
		uv_async_send(&lane->finished_signal);
	}
	uv_mutex_unlock(&lane->mutex);
}

static void lane_on_closed(uv_handle_t *handle)
{
	struct lane *lane = handle->data;

	uv_cond_destroy(&lane->wake);
	uv_mutex_destroy(&lane->mutex);
	free(lane);
}

static void lane_on_finished(uv_async_t *signal)
{
	struct lane *lane = signal->data;

	for (;;) {
		uv_mutex_lock(&lane->mutex);
		struct list *link = list_pop(&lane->finished);
		uv_mutex_unlock(&lane->mutex);
		if (!link)
			break;
		struct chore *chore = CONTAINER_OF(link, struct chore, link);
		lane->pending--;
		chore->done(chore);
	}
	if (!lane->closing || lane->pending)
		return;

	uv_mutex_lock(&lane->mutex);
	lane->quit = true;
	uv_cond_broadcast(&lane->wake);
	uv_mutex_unlock(&lane->mutex);
	for (unsigned i = 0; i < lane->thread_count; i++)
		uv_thread_join(&lane->threads[i]);
	uv_close((uv_handle_t *)signal, lane_on_closed);
}

struct lane *lane_new(uv_loop_t *loop, unsigned threads)
{
	struct lane *lane = must(calloc(1, sizeof(*lane) + threads * sizeof(lane->threads[0])));

	list_init(&lane->waiting);
	list_init(&lane->finished);
	must_succeed(uv_mutex_init(&lane->mutex));
	must_succeed(uv_cond_init(&lane->wake));
	must_succeed(uv_async_init(loop, &lane->finished_signal, lane_on_finished));
	lane->finished_signal.data = lane;
	lane->threads_wanted = threads;
	return lane;
}

void lane_submit(struct lane *lane, struct chore *chore)
{
	for (; lane->thread_count < lane->threads_wanted; lane->thread_count++)
		must_succeed(uv_thread_create(&lane->threads[lane->thread_count], lane_work, lane));
	lane->pending++;
	list_init(&chore->link);
	uv_mutex_lock(&lane->mutex);
	list_append(&lane->waiting, &chore->link);
	uv_mutex_unlock(&lane->mutex);
	uv_cond_signal(&lane->wake);
}

size_t lane_pending(const struct lane *lane)
{
	return lane->pending;
}

void lane_close(struct lane *lane)
{
	lane->closing = true;
	uv_async_send(&lane->finished_signal);
}
