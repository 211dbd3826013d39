/* The remote's health, the upkeep of leases and connections, and the timer that drives them. */
#include "daemon/remote/internal.h"
#include "daemon/util/alloc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define ASKING_THREADS 16

#define QUIET_TICK_MS 250
#define RENEW_MS (LEASE_MS / 4)
#define WAIT_MAX_MS 120000
#define PROBE_MIN_MS 500
#define PROBE_MAX_MS 5000
#define IDLE_MS 30000
#define FLUSH_MS 10000
#define COMPLAIN_MS 60000

static void on_tick(uv_timer_t *timer);

uint64_t remote_now_ms(const struct remote *remote)
{
	return uv_now(remote->timer.loop);
}

void remote_count(struct remote *remote, enum counter counter)
{
	remote->conn_pool.counters->values[counter]++;
}

void remote_set_pace(struct remote *remote)
{
	bool busy = !list_empty(&remote->open) || remote->flush_until_ms;
	uint64_t period = busy ? BUSY_TICK_MS : QUIET_TICK_MS;

	if (!busy && !remote->down && !remote->backlog_count && !remote->idle_close.due_ms)
		uv_timer_stop(&remote->timer);
	else if (!uv_is_active((uv_handle_t *)&remote->timer) ||
		 uv_timer_get_repeat(&remote->timer) != period)
		uv_timer_start(&remote->timer, on_tick, period, period);
}

/* Between the pause and half of it, so that a cluster's nodes do not all come back at once. */
static void plan_probe(struct remote *remote)
{
	uint64_t pause = remote->probe_pause_ms;

	remote->probe.due_ms = remote_now_ms(remote) + pause - uv_hrtime() % (pause / 2);
	remote->probe_pause_ms = MIN(2 * pause, PROBE_MAX_MS);
}

void remote_mark_down(struct remote *remote, const char *trouble)
{
	remote->conn_pool.down = true;
	if (remote->down || remote->conn_pool.stop)
		return;
	remote->down = true;
	plan_probe(remote);
	why_set(&remote->trouble, 0, "%s", trouble ? trouble : "it failed");
	log_warn("the remote %s is passed over until it recovers: %s", remote_label(remote),
		 remote->trouble.text);
}

void remote_complain(struct remote *remote, bool of_upload, const char *text)
{
	uint64_t *last = &remote->complained_ms[of_upload];

	if (*last && remote_now_ms(remote) - *last < COMPLAIN_MS)
		return;
	*last = remote_now_ms(remote);
	log_warn("%s the remote %s: %s", of_upload ? "cannot upload to" : "refused an entry of",
		 remote_label(remote), text);
}

void remote_note_outcome(struct remote *remote, const struct remote_task *task)
{
	if (task->outcome == -ECANCELED)
		return;
	remote->idle_close.due_ms = remote_now_ms(remote) + IDLE_MS;
	if (task->refusal)
		remote_complain(remote, false, task->refusal);
	if (task->outcome < 0)
		remote_mark_down(remote, task->trouble);
	else if (!task->even_if_down && !remote->down)
		remote->probe_pause_ms = PROBE_MIN_MS;
}

static void maintenance_done(struct remote_task *task)
{
	struct maintenance *maintenance = CONTAINER_OF(task, struct maintenance, task);

	maintenance->in_flight = false;
	buf_deinit(&maintenance->keys);
	remote_note_outcome(maintenance->remote, task);
}

static int probe_work(struct remote_task *task, struct objects *objects)
{
	(void)task;
	return objects_probe(objects);
}

static void probe_done(struct remote_task *task)
{
	struct remote *remote = CONTAINER_OF(task, struct remote, probe.task);
	bool was_down = remote->down;

	maintenance_done(task);
	remote_set_pace(remote);
	remote->probe_trouble.text[0] = 0;
	if (task->outcome < 0) {
		why_set(&remote->probe_trouble, 0, "%s",
			task->trouble ? task->trouble : "it failed");
		if (was_down)
			plan_probe(remote);
		if (remote->flush_until_ms)
			remote->conn_pool.stop = true;
		return;
	}
	if (!was_down)
		return;
	remote->down = false;
	remote->conn_pool.down = false;
	log_info("the remote %s has recovered", remote_label(remote));
	backlog_send(remote);
}

static int renewal_work(struct remote_task *task, struct objects *objects)
{
	const struct buf *keys = &CONTAINER_OF(task, struct maintenance, task)->keys;
	int r = 0;

	for (size_t at = 0; r >= 0 && at < keys->len; at += DIGEST_SIZE)
		r = objects_lease(objects, keys->data + at, LEASE_RENEW);
	return r;
}

/* A server takes only so many clients, and most nodes are quiet most of the time. */
static int tidying_work(struct remote_task *task, struct objects *objects)
{
	backend_conn_free(objects->link);
	objects->link = backend_conn_new(task->conn_pool->backend);
	conn_pool_close_idle(task->conn_pool);
	return 0;
}

static void tidying_done(struct remote_task *task)
{
	CONTAINER_OF(task, struct maintenance, task)->in_flight = false;
}

static bool is_due(const struct maintenance *maintenance)
{
	return !maintenance->in_flight && remote_now_ms(maintenance->remote) >= maintenance->due_ms;
}

static void start_maintenance(struct maintenance *maintenance)
{
	maintenance->in_flight = true;
	remote_task_start(&maintenance->task, &maintenance->remote->conn_pool,
			  maintenance->remote->asking);
}

static void renew_leases(struct remote *remote)
{
	struct list *lists[] = { &remote->open, &remote->backlog, &remote->sending };

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		list_for_each (link, lists[i]) {
			struct fetch *fetch = CONTAINER_OF(link, struct fetch, link);
			if (fetch->leased)
				buf_append(&remote->renewal.keys, fetch->steps.key, DIGEST_SIZE);
		}
	}
	remote->renewal.due_ms = remote_now_ms(remote) + RENEW_MS;
	if (remote->renewal.keys.len)
		start_maintenance(&remote->renewal);
}

static void on_closed(uv_handle_t *timer)
{
	struct remote *remote = CONTAINER_OF(timer, struct remote, timer);

	conn_pool_deinit(&remote->conn_pool);
	remote->closed(remote->closed_context);
	free(remote);
}

/* Returns whether the remote has closed. */
static bool tend_closing(struct remote *remote)
{
	if (!remote_backlog(remote) || remote_now_ms(remote) >= remote->flush_until_ms)
		remote->conn_pool.stop = true;
	if (!remote->conn_pool.stop || workqueue_pending(remote->asking) ||
	    workqueue_pending(remote->uploading))
		return false;
	if (remote->backlog_count)
		log_warn("gave up %zu upload%s to the remote %s", remote->backlog_count,
			 remote->backlog_count == 1 ? "" : "s", remote_label(remote));
	for (struct list *link; (link = list_pop(&remote->backlog));)
		backlog_remove(CONTAINER_OF(link, struct fetch, link));
	workqueue_close(remote->asking);
	workqueue_close(remote->uploading);
	uv_close((uv_handle_t *)&remote->timer, on_closed);
	return true;
}

static void on_tick(uv_timer_t *timer)
{
	struct remote *remote = CONTAINER_OF(timer, struct remote, timer);

	if (remote->flush_until_ms && tend_closing(remote))
		return;
	if (remote->conn_pool.stop)
		return;
	fetches_tick(remote);
	backlog_send(remote);
	if (remote->down && is_due(&remote->probe))
		start_maintenance(&remote->probe);
	if (!remote->down && is_due(&remote->renewal))
		renew_leases(remote);
	if (remote->idle_close.due_ms && is_due(&remote->idle_close)) {
		remote->idle_close.due_ms = 0;
		start_maintenance(&remote->idle_close);
	}
	remote_set_pace(remote);
}

int remote_new(struct remote **out, uv_loop_t *loop, const struct config *config,
	       const struct keyring *keyring, struct counters *counters, struct why *why)
{
	struct backend *backend;
	int r = backend_new(&backend, config, why);

	if (r < 0)
		return r;
	struct remote *remote = *out = must(calloc(1, sizeof(*remote)));
	*remote = (struct remote){
		.conn_pool = { .backend = backend,
			       .keyring = keyring,
			       .counters = counters,
			       .timeout_us = config->remote_timeout * 1000,
			       .mutex = PTHREAD_MUTEX_INITIALIZER },
		.asking = workqueue_new(loop, ASKING_THREADS),
		.uploading = workqueue_new(loop, UPLOAD_THREADS),
		.wait_max_ms = MIN(config->compile_timeout, WAIT_MAX_MS),
		.open = LIST_INIT(remote->open),
		.backlog = LIST_INIT(remote->backlog),
		.sending = LIST_INIT(remote->sending),
		.probe_pause_ms = PROBE_MIN_MS,
		.probe = { .task = { .work = probe_work, .done = probe_done, .even_if_down = true },
			   .remote = remote },
		.renewal = { .task = { .work = renewal_work, .done = maintenance_done },
			     .remote = remote },
		.idle_close = { .task = { .work = tidying_work,
					  .done = tidying_done,
					  .even_if_down = true },
				.remote = remote },
	};
	must_succeed(uv_timer_init(loop, &remote->timer));
	return 0;
}

void remote_close(struct remote *remote, void (*closed)(void *context), void *context)
{
	remote->closed = closed;
	remote->closed_context = context;
	remote->flush_until_ms = remote_now_ms(remote) + FLUSH_MS;
	remote->probe.due_ms = 0;
	uv_timer_start(&remote->timer, on_tick, 0, BUSY_TICK_MS);
}

const char *remote_label(const struct remote *remote)
{
	return backend_label(remote->conn_pool.backend);
}

bool remote_is_up(const struct remote *remote)
{
	return !remote->down && !remote->writes_due_ms;
}

size_t remote_backlog(const struct remote *remote)
{
	size_t count = remote->backlog_count;

	list_for_each (link, &remote->open)
		count += CONTAINER_OF(link, struct fetch, link)->compiled != NULL;
	return count;
}

void remote_probe(struct remote *remote)
{
	if (!remote->probe.in_flight)
		start_maintenance(&remote->probe);
}

const char *remote_probe_outcome(const struct remote *remote)
{
	if (remote->probe.in_flight)
		return NULL;
	return remote->writes_due_ms ? remote->trouble.text : remote->probe_trouble.text;
}
