/* Fetches that have ended, and wait their turn to upload or to drop a lease. */
#include "daemon/remote/internal.h"

#include <errno.h>
#include <string.h>

#define UPLOAD_TRIES 3
#define UNWRITABLE_PAUSE_MS 1000
#define BACKLOG_BYTES (256 * MIB)

static size_t weight_of(const struct fetch *fetch)
{
	return sizeof(*fetch) + (fetch->compiled ? variant_memory(fetch->compiled) : 0);
}

static void report_push(struct fetch *fetch, enum push_outcome outcome, const char *trouble)
{
	push_done_fn *pushed = fetch->pushed;

	fetch->pushed = NULL;
	if (pushed)
		pushed(fetch->context, outcome, trouble);
}

void backlog_remove(struct fetch *fetch)
{
	report_push(fetch, PUSH_FAILED, fetch->remote->trouble.text);
	fetch->remote->backlog_count--;
	fetch->remote->backlog_bytes -= weight_of(fetch);
	fetch_free(fetch);
}

static int upload_work(struct remote_task *task, struct objects *objects)
{
	struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
	int r = fetch->pushed ? objects_have(objects, fetch->compiled) : BACKEND_ABSENT;

	fetch->present = r == 0;
	if (r == BACKEND_ABSENT)
		r = fetch->compiled ? objects_put(objects, fetch->compiled) : 0;
	struct why why = objects->why;
	/* If this fails the lease expires. */
	if (r >= 0 && fetch->steps.leased)
		objects_lease(objects, fetch->steps.key, LEASE_DROP);
	objects->why = why;
	return r;
}

/* Lookups go on meanwhile, and the uploads wait. */
static void note_whether_writable(struct remote *remote, const struct remote_task *task)
{
	if (task->outcome == BACKEND_UNWRITABLE) {
		why_set(&remote->trouble, 0, "%s", task->trouble);
		if (!remote->writes_due_ms)
			log_warn("uploads wait until the remote %s takes writes again: %s",
				 remote_label(remote), task->trouble);
		remote->writes_due_ms = remote_now_ms(remote) + UNWRITABLE_PAUSE_MS;
	} else if (task->outcome >= 0 && remote->writes_due_ms) {
		log_info("the remote %s takes writes again", remote_label(remote));
		remote->writes_due_ms = 0;
	}
}

static void upload_done(struct remote_task *task)
{
	struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
	struct remote *remote = fetch->remote;
	bool again = task->outcome < 0 || task->outcome == BACKEND_UNWRITABLE;

	remote_note_outcome(remote, task);
	if (fetch->compiled && !fetch->present && task->outcome != -ECANCELED) {
		fetch_count(fetch, task->outcome ? COUNT_REMOTE_ERRORS : COUNT_REMOTE_UPLOADS);
		/* One that is turned away while others get through is given up in the end. */
		fetch->tries += task->outcome < 0 || !remote->writes_due_ms;
		note_whether_writable(remote, task);
	}
	if (task->outcome == 0) {
		report_push(fetch, fetch->present ? PUSH_PRESENT : PUSH_UPLOADED, task->trouble);
	} else if (task->outcome == BACKEND_REFUSED) {
		remote_complain(remote, true, task->trouble);
		report_push(fetch, PUSH_FAILED, task->trouble);
	} else {
		report_push(fetch, PUSH_FAILED, remote->trouble.text);
	}
	if (again && fetch->compiled && fetch->tries < UPLOAD_TRIES) {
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
	bool halted = remote->down || remote_now_ms(remote) < remote->writes_due_ms;
	/* While it takes no writes, one upload at a time finds out whether it does again. */
	size_t most = remote->writes_due_ms ? 1 : UPLOAD_THREADS;

	list_for_each (link, &remote->backlog) {
		struct fetch *fetch = CONTAINER_OF(link, struct fetch, link);
		if (halted) {
			report_push(fetch, PUSH_FAILED, remote->trouble.text);
			continue;
		}
		if (workqueue_pending(remote->uploading) >= most || remote->conn_pool.down ||
		    remote->conn_pool.stop)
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
		report_push(fetch, PUSH_FAILED, "too much is waiting to be sent");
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

void remote_push(struct remote *remote, struct variant *variant, push_done_fn *done, void *context)
{
	struct fetch *fetch = fetch_new(remote, variant->key, NULL, context);

	fetch->pushed = done;
	fetch->ended = true;
	fetch->compiled = variant_ref(variant);
	backlog_take(fetch);
}
