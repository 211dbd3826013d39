/* Fetches that have ended, and wait their turn to upload or to drop a lease. */
#include "daemon/remote/internal.h"

#include <errno.h>
#include <string.h>

#define UPLOAD_TRIES 3
#define BACKLOG_BYTES (256 * MIB)

static size_t weight_of(const struct fetch *fetch)
{
	return sizeof(*fetch) + (fetch->compiled ? variant_memory(fetch->compiled) : 0);
}

void backlog_remove(struct fetch *fetch)
{
	fetch->remote->backlog_count--;
	fetch->remote->backlog_bytes -= weight_of(fetch);
	fetch_free(fetch);
}

static int upload_work(struct remote_task *task, struct objects *objects)
{
	struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
	int r = fetch->compiled ? objects_put(objects, fetch->compiled) : 0;
	struct why why = objects->why;

	/* If this fails the lease expires. */
	if (r >= 0 && fetch->steps.leased)
		objects_lease(objects, fetch->steps.key, LEASE_DROP, 0);
	objects->why = why;
	return r;
}

static void upload_done(struct remote_task *task)
{
	struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
	struct remote *remote = fetch->remote;

	remote_note_outcome(remote, task);
	if (fetch->compiled && task->outcome != -ECANCELED) {
		remote_count(remote, task->outcome ? COUNT_REMOTE_ERRORS : COUNT_REMOTE_UPLOADS);
		fetch->tries++;
	}
	if (task->outcome == BACKEND_REFUSED)
		remote_complain(remote, true, task->trouble);
	if (task->outcome < 0 && fetch->compiled && fetch->tries < UPLOAD_TRIES) {
		fetch->leased = fetch->steps.leased = false;
		list_append(&remote->backlog, &fetch->link);
	} else {
		backlog_remove(fetch);
	}
	backlog_send(remote);
}

/* Two uploads of one key would each write the index without the other's id. */
static bool is_being_sent(struct remote *remote, const uint8_t key[DIGEST_SIZE])
{
	list_for_each (link, &remote->sending)
		if (memcmp(CONTAINER_OF(link, struct fetch, link)->steps.key, key, DIGEST_SIZE) ==
		    0)
			return true;
	return false;
}

void backlog_send(struct remote *remote)
{
	list_for_each (link, &remote->backlog) {
		struct fetch *fetch = CONTAINER_OF(link, struct fetch, link);
		if (workqueue_pending(remote->uploading) == UPLOAD_THREADS ||
		    remote->conn_pool.down || remote->conn_pool.stop)
			return;
		if (is_being_sent(remote, fetch->steps.key))
			continue;
		list_append(&remote->sending, link);
		fetch->task = (struct remote_task){ .work = upload_work, .done = upload_done };
		remote_task_start(&fetch->task, &remote->conn_pool, remote->uploading);
	}
}

void backlog_take(struct fetch *fetch)
{
	struct remote *remote = fetch->remote;

	if (fetch->compiled && remote->backlog_bytes + weight_of(fetch) > BACKLOG_BYTES) {
		remote_count(remote, COUNT_REMOTE_ERRORS);
		remote_complain(remote, true, "too much is waiting to be sent");
		variant_unref(fetch->compiled);
		fetch->compiled = NULL;
	}
	if (!fetch->compiled && (!fetch->leased || remote->down)) {
		fetch_free(fetch);
		return;
	}
	fetch_steps_deinit(&fetch->steps);
	remote->backlog_count++;
	remote->backlog_bytes += weight_of(fetch);
	list_append(&remote->backlog, &fetch->link);
	backlog_send(remote);
}
