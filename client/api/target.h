/* Which archs a request is for. */
#ifndef CUBIND_CLIENT_API_TARGET_H
#define CUBIND_CLIENT_API_TARGET_H

#include "client/api/result.h"
#include "compiler/arch.h"

struct target {
	struct arch archs[ARCH_LIST_MAX];
	int count; /* 0 if the caller's options give the arch */
	bool native; /* the one arch is the GPU's, not the caller's choice */
};

/*
 * `text` is a request's `arch`, and `given` holds its options. Asks the driver only if it has to
 * and attempt->gpu is 0, and leaves the answer there.
 */
cubind_status target_settle(struct target *target, const char *text, const struct request *given,
			    struct attempt *attempt);

/*
 * Puts "-arch=..." (unless `arch` is NULL) before the request's options and `more` after them.
 * Returns false if memory runs out.
 */
bool target_apply(struct request *request, const struct arch *arch, const char *const *more,
		  size_t more_count, struct arena *arena);

#endif
