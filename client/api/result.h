/* What a cubind_result is made of, and how one is had from the daemon or the compiler. */
#ifndef CUBIND_CLIENT_API_RESULT_H
#define CUBIND_CLIENT_API_RESULT_H

#include "client/cache/cache.h"
#include "client/util/thread_pool.h"
#include "compiler/arch.h"
#include "cubind.h"

/* All that it points to lies in `served`, but for the kernels. */
struct cubind_result {
	struct rpc_reply served;
	const char *log;
	const char *arch;
	const char *bypass_reason;
	const char **expressions;
	const char **lowered;
	size_t name_count;
	const char *id;
	const char **headers; /* NULL if they are not known */
	size_t header_count;
	struct kernel_list *_Atomic kernels; /* read from the cubin on first use; malloc'd */
	struct span fatbin;
	cubind_format format;
};

/* How a request is to be run, beside what is in it. */
struct attempt {
	uint32_t flags; /* enum cubind_flag */
	uint64_t timeout_ms; /* or 0 */
	struct arch archs[ARCH_LIST_MAX];
	int arch_count; /* 0 if the caller's options give the arch */
	bool native; /* the one arch is the GPU's, not the caller's choice */
	int gpu; /* the arch that "native" means; 0 if the request does not need it */
	bool without_remote; /* with CUBIND_LOOKUP_ONLY */
	struct task *task; /* the job that runs it; or NULL */
};

/*
 * Runs the request through the cache, or else in this process. The compiler's refusal is no
 * failure here: it is in (*out)->served.result.status. Leaves `format` for the caller to set.
 */
cubind_status result_obtain(cubind_result **out, const struct request *request,
			    const struct compiler_build *build, const struct attempt *attempt);

/* Fills in the result's log, arch, id, headers and names. Fails only if memory has run out. */
cubind_status result_describe(cubind_result *result, const struct request *request);

/* Adds a paragraph of ours to the compiler's log. */
void result_add_to_log(cubind_result *result, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Picks the main output, `emit` unless that is AUTO, and returns the status for the caller.
 * `what` names the work in an error. Frees and clears *result if the caller is not to have it.
 */
cubind_status result_conclude(cubind_result **result, cubind_format emit, const char *what);

#endif
