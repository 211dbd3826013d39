/* What a cubind_result is made of, and how one is had from the daemon or the compiler. */
#ifndef CUBIND_CLIENT_API_RESULT_H
#define CUBIND_CLIENT_API_RESULT_H

#include "client/cache/cache.h"
#include "cubind.h"

/* All that it points to lies in `served`. */
struct cubind_result {
	struct rpc_reply served;
	const char *log;
	const char *arch;
	const char *bypass_reason;
	const char **expressions;
	const char **lowered;
	size_t name_count;
	struct span fatbin;
	cubind_format format;
};

/* How a request is to be run, beside what is in it. */
struct attempt {
	uint32_t flags; /* enum cubind_flag */
	int gpu; /* the arch that "native" means, if it is settled already; or 0 */
	bool hit_only; /* a miss is an error */
	const atomic_bool *cancel; /* may be NULL */
};

/*
 * Runs the request through the cache, or else in this process. The compiler's refusal is no
 * failure here: it is in (*out)->served.result.status. Leaves `format` for the caller to set.
 */
cubind_status result_obtain(cubind_result **out, const struct request *request,
			    const struct compiler_build *build, const struct attempt *attempt);

/* Adds a paragraph of ours to the compiler's log. */
void result_add_to_log(cubind_result *result, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Picks the main output, `emit` unless that is AUTO, and returns the status for the caller.
 * `what` names the work in an error. Frees and clears *result if the caller is not to have it.
 */
cubind_status result_conclude(cubind_result **result, cubind_format emit, const char *what);

#endif
