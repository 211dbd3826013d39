/*
 * Checks whether traces hold in one client's view of the file system.
 *
 * A trace is followed in order and dropped at its first difference. Questions go in batches; but
 * on a system daemon a batch ends at the first file whose contents this user has not supplied.
 * What a compile asks next follows from what it has read, so nobody is asked about a path that
 * only another user's file could have named.
 */
#ifndef CUBIND_DAEMON_TRACE_CHECK_H
#define CUBIND_DAEMON_TRACE_CHECK_H

#include "daemon/net/connection.h"
#include "proto/util/arena.h"

/* What a check may allocate, its questions included. */
#define CHECK_BYTES_PER_STEP 400

enum check_outcome {
	CHECK_HOLDS,
	CHECK_DIFFERS,
	CHECK_ASKED, /* run it again after check_take_answer */
};

/* All zero is ready. It borrows the traces that it is given until check_deinit. */
struct check {
	struct arena arena;
	struct table path_states; /* by path, kept from one trace to the next */

	const struct trace *trace;
	bool last;
	bool outline; /* set after check_begin: digests and identities are learnt, not compared */
	struct path_state **seen; /* for each step that has been asked about */
	size_t step; /* the steps before this hold */
	size_t prepared; /* the steps before this have their path state */
	struct table identities; /* the first step with each device and inode */
	struct buf asked; /* the path states in the open question */
};

void check_deinit(struct check *check);
/* `last` spares it remembering answers for another trace. */
void check_begin(struct check *check, const struct trace *trace, bool last);
enum check_outcome check_run(struct check *check, struct connection *client);
/* Returns false if the answer is malformed. */
bool check_take_answer(struct check *check, struct connection *client, const struct field *answer);

/* After CHECK_HOLDS: what the client has at a step's path. */
const struct stamp *check_stamp(const struct check *check, size_t step);

/* Likewise, the digest of a step that has one. */
const uint8_t *check_digest(const struct check *check, size_t step);

/*
 * After CHECK_DIFFERS. Clients with the same fingerprint left the trace at the same place and in
 * the same way, so they may well have the same files.
 */
uint64_t check_difference(const struct check *check);

#endif
