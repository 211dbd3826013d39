/*
 * What courier.c, errand.c and backlog.c share.
 *
 * An errand is its owner's until errand_end, and then waits its turn to upload. It has one trip,
 * and so is on at most one lane at a time. One timer drives all that waits: polls of other nodes'
 * leases, renewals of our own, probes, and the end of the time for flushing.
 */
#ifndef CUBIND_DAEMON_REMOTE_INTERNAL_H
#define CUBIND_DAEMON_REMOTE_INTERNAL_H

#include "daemon/remote/remote.h"
#include "daemon/remote/fetch_steps.h"
#include "daemon/remote/task.h"

#define UPLOAD_THREADS 4
#define BUSY_TICK_MS 10

struct errand {
	struct courier *courier;
	struct list link;
	struct trip trip;
	struct search search; /* the lane's, while `away` */
	errand_answer_fn *answer;
	void *context;

	bool away;
	bool asking; /* the owner awaits an answer */
	bool ended;
	bool spent; /* it has said "compile", and will say nothing else */
	bool leased;
	uint64_t wait_began_ms; /* 0 if it has not waited for a lease */
	uint64_t poll_ms;

	struct variant *compiled;
	unsigned tries;
};

/* A trip that is about no errand. */
struct upkeep {
	struct trip trip;
	struct courier *courier;
	struct buf keys; /* whose leases are to be renewed */
	bool away;
	uint64_t due_ms;
};

struct courier {
	struct depot depot;
	uv_timer_t timer;
	struct lane *asking;
	struct lane *uploading;
	uint64_t wait_max_ms;

	struct list open; /* errands that are their owners', or away to ask */
	struct list backlog; /* ended, with something to upload or a lease to drop */
	struct list sending;
	size_t backlog_count; /* of both */
	size_t backlog_bytes;

	bool down;
	uint64_t probe_pause_ms;
	struct upkeep probe;
	struct why probe_trouble;
	struct upkeep renewal;
	struct upkeep tidying; /* due_ms is 0 when no connection is open */
	uint64_t complained_ms[2]; /* of an entry, and of an upload */

	void (*closed)(void *context);
	void *closed_context;
	uint64_t flush_until_ms; /* 0 until it is closing */
};

uint64_t courier_now_ms(const struct courier *courier);
void courier_count(struct courier *courier, enum counter counter);
void courier_set_pace(struct courier *courier);
void courier_go_down(struct courier *courier, const char *trouble);
void courier_complain(struct courier *courier, bool of_upload, const char *text);
/* Learns what any trip can tell of the remote's health. */
void courier_debrief(struct courier *courier, const struct trip *trip);

void errand_free(struct errand *errand);
void errands_tend(struct courier *courier);

/* Takes over an errand that is ended and not away. */
void backlog_take(struct errand *errand);
void backlog_send(struct courier *courier);
/* Frees the errand. */
void backlog_remove(struct errand *errand);

#endif
