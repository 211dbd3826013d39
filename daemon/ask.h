/*
 * One client's request, from its arrival to its answer.
 *
 * An ask holds no promise of what will happen next. Whenever it is woken it works out afresh,
 * from its slot, what to do: check a variant that it has not seen, wait for a job that may suit
 * it, ask the remote, queue, or compile. So nothing has to be undone when a job fails or an entry
 * goes, and a wake too many is harmless.
 */
#ifndef CUBIND_DAEMON_ASK_H
#define CUBIND_DAEMON_ASK_H

#include "daemon/check.h"
#include "daemon/index.h"
#include "daemon/lane.h"
#include "daemon/prefix/cuts.h"
#include "proto/request.h"

struct ask {
	struct client *client;
	struct slot *slot; /* NULL until its key is known */
	struct list in_slot;
	struct list in_ready;
	struct list in_queue;

	struct blob *message; /* holds the next three */
	struct span encoded;
	struct request request;
	const char *library;
	uint64_t flags;
	uint64_t started_ms;
	uint64_t started_us; /* for its latency */
	size_t charged; /* to its user's memory */

	struct chore chore;
	bool hashing; /* off the loop: the chore then owns what follows, and the ask's memory */
	uint64_t without; /* the daemon's */
	uint8_t key[DIGEST_SIZE];
	bool hashed_for_job;
	struct buf label_digests;
	struct cuts cuts;

	struct variants candidates;
	size_t next_candidate;
	uint64_t seen_serial; /* the slot's variants up to this have been candidates */
	struct check check;
	bool checking; /* the check has begun on the next candidate */
	uint64_t difference; /* check_difference's fingerprint for the likeliest candidate; or 0 */
	uint64_t disk_since_ms; /* when it began to wait for the store; or 0 */

	uint64_t waiting_since_ms; /* for another's job; or 0 if it never has */
	bool solo; /* it waits for no more jobs */
	bool plain; /* a prefix has let it down, or it is to check what one gave */
	bool had_turn;
	bool counted;
	unsigned lost_workers;
	struct job *job; /* that it leads */
	struct variant *made; /* by that job, and being stored */
	struct blob *cwd; /* the client's, if it has told that job */
	enum failure failure; /* that it ended with */
};

/* Handles a MSG_COMPILE. */
void ask_start(struct client *client, struct span message);
/* Returns false if the answer is malformed. */
bool ask_answered(struct ask *ask, const struct field *answer);
/* Frees the ask with no reply, and stops its job. Accepts NULL. */
void ask_cancel(struct ask *ask);
void ask_fail(struct ask *ask, enum failure failure, const char *text);

void ask_wake(struct ask *ask);
/* Advances the asks that were woken, and gives free workers to those that are queued. */
void ask_advance_all(struct daemon *daemon);

#endif
