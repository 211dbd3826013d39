/*
 * A request as the stages in which a worker is given it: one up to each cut, and one for the rest.
 * A stage's digest covers all that the worker has been told by its end, so equal digests and equal
 * files mean equal states.
 */
#ifndef CUBIND_DAEMON_PREFIX_PLAN_H
#define CUBIND_DAEMON_PREFIX_PLAN_H

#include "daemon/prefix/moves.h"

struct stage {
	const char *text;
	bool guards_typedefs;
	uint8_t digest[DIGEST_SIZE]; /* not of the last stage */
};

/* All zero is a plain compile. It borrows the request. */
struct plan {
	const struct request *request;
	struct request lead; /* what the worker is started with */
	struct moves moves;
	size_t scale;
	struct stage stages[CUTS_MAX + 1];
	size_t count;
	struct arena arena;
};

void plan_init(struct plan *plan, const struct request *request, const struct cuts *cuts,
	       const struct moves *moves, bool keep_name);
void plan_deinit(struct plan *plan);

/* Appends the frame that gives a worker that stage: MSG_COMPILE for the first, or JOB_RESUME. */
void plan_put_order(const struct plan *plan, size_t stage, const uint8_t key[DIGEST_SIZE],
		    struct buf *out);

#endif
