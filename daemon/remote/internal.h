/*
 * What remote.c, fetch.c and upload.c share.
 *
 * A fetch is its owner's until fetch_end, and then waits its turn to upload. It has one task,
 * and so is on at most one work queue at a time. One timer drives all that waits: polls of other
 * nodes' leases, renewals of our own, probes, and the end of the time for flushing.
 */
#ifndef CUBIND_DAEMON_REMOTE_INTERNAL_H
#define CUBIND_DAEMON_REMOTE_INTERNAL_H

#include "daemon/remote/remote.h"
#include "daemon/remote/fetch_steps.h"
#include "daemon/remote/task.h"

#define UPLOAD_THREADS 4
#define BUSY_TICK_MS 10

struct fetch {
	struct remote *remote;
	struct list link;
	struct remote_task task;
	struct fetch_steps steps; /* the work queue's, while `in_flight` */
	fetch_answer_fn *answer;
	void *context;

	bool in_flight;
	bool asking; /* the owner awaits an answer */
	bool ended;
	bool spent; /* it has said "compile", and will say nothing else */
	bool leased;
	bool uncounted;
	int refusal_error; /* a copy of the steps' own, which another thread may be writing */
	uint64_t wait_began_ms; /* 0 if it has not waited for a lease */
	uint64_t poll_ms;

	struct variant *compiled;
	unsigned tries;
	push_done_fn *pushed; /* with `context`, for remote_push; or NULL */
	bool present;
};

/* A task that is about no fetch. */
struct maintenance {
	struct remote_task task;
	struct remote *remote;
	struct buf keys; /* whose leases are to be renewed */
	bool in_flight;
	uint64_t due_ms;
};

struct remote {
	struct conn_pool conn_pool;
	uv_timer_t timer;
	struct workqueue *asking;
	struct workqueue *uploading;
	uint64_t wait_max_ms;

	struct list open; /* fetches that are their owners', or in flight */
	struct list backlog; /* ended, with something to upload or a lease to drop */
	struct list sending;
	size_t backlog_count; /* of both */
	size_t backlog_bytes;

	bool down;
	uint64_t writes_due_ms; /* when to try again, while it takes no writes; or 0 */
	struct why trouble; /* why it was last down, or took no writes */
	uint64_t probe_pause_ms;
	struct maintenance probe;
	struct why probe_trouble;
	struct maintenance renewal;
	struct maintenance idle_close; /* due_ms is 0 when no connection is open */
	uint64_t complained_ms[2]; /* of an entry, and of an upload */

	void (*closed)(void *context);
	void *closed_context;
	uint64_t flush_until_ms; /* 0 until it is closing */
};

uint64_t remote_now_ms(const struct remote *remote);
void remote_count(struct remote *remote, enum counter counter);
void remote_set_pace(struct remote *remote);
void remote_mark_down(struct remote *remote, const char *trouble);
void remote_complain(struct remote *remote, bool of_upload, const char *text);
/* Learns what any task can tell of the remote's health. */
void remote_note_outcome(struct remote *remote, const struct remote_task *task);

void fetch_free(struct fetch *fetch);
void fetch_count(const struct fetch *fetch, enum counter counter);
void fetches_tick(struct remote *remote);

/* Takes over a fetch that is ended and not in flight. */
void backlog_take(struct fetch *fetch);
void backlog_send(struct remote *remote);
/* Frees the fetch. */
void backlog_remove(struct fetch *fetch);

#endif
