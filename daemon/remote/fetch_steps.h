/*
 * Looks for a key's variants in the remote, a few at a time, and when there are no more settles who
 * is to compile. Each step blocks.
 */
#ifndef CUBIND_DAEMON_REMOTE_FETCH_STEPS_H
#define CUBIND_DAEMON_REMOTE_FETCH_STEPS_H

#include "daemon/remote/objects.h"

enum step_outcome {
	STEP_FOUND,
	STEP_WAIT, /* another node is compiling: step again soon */
	STEP_COMPILE,
};

/* All zero but for the key is a new search. */
struct fetch_steps {
	uint8_t key[DIGEST_SIZE];
	bool use_leases;
	bool leased; /* it holds the key's lease */
	struct variants found; /* by the latest step */
	struct buf known; /* ids that are not to be fetched */
	int refusal_error; /* of the latest entry that was refused; or 0 */

	struct buf listed; /* the index's ids, of which `fetched` bytes are dealt with */
	size_t fetched;
	size_t batch;
	uint64_t fetching_us;
	unsigned waits;
	bool looked;
	bool waiting;
	bool settled;
};

/* Returns an enum step_outcome, or -errno with objects->why set. */
int fetch_steps_next(struct fetch_steps *steps, struct objects *objects);
void fetch_steps_deinit(struct fetch_steps *steps);

#endif
