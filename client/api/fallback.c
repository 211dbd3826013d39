/* The second promise: a request that the cache cannot serve is compiled in this process. */
#include "client/api/result.h"
#include "client/rpc/connection.h"
#include "client/util/error.h"
#include "compiler/run.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define LOAD_RETRIES 20

static cubind_status run_here(struct rpc_reply *served, const struct request *request,
			      const struct compiler_build *build)
{
	struct loaded_compiler compiler;
	struct why why;

	/* The loader needs a descriptor, and another thread may have the last one for a moment. */
	int retries = rpc_connections_yield() ? LOAD_RETRIES : 0;
	while (compiler_load(&compiler, build, &why) < 0) {
		if (retries-- == 0)
			return error_set(CUBIND_E_TOOLKIT, "%s", why.text);
		usleep(5000);
	}
	buf_deinit(&served->storage);
	int r = compiler_run(&compiler, request, &served->storage);
	if (r == -EFBIG)
		return error_set(CUBIND_E_LIMIT, "the result is over the limit of 512 MiB");
	if (r < 0 || result_decode(&served->result, buf_span(&served->storage)) < 0)
		return error_no_memory();
	served->origin = ORIGIN_IN_PROCESS;
	return CUBIND_OK;
}

static unsigned wire_flags(const struct attempt *attempt)
{
	unsigned lookup = COMPILE_HIT_ONLY | (attempt->without_remote ? 0 : COMPILE_ASK_REMOTE);

	return COMPILE_WANT_TRACE | COMPILE_WANT_ENTRY |
	       (attempt->flags & CUBIND_BACKGROUND ? COMPILE_BACKGROUND : 0) |
	       (attempt->flags & CUBIND_LOOKUP_ONLY ? lookup : 0);
}

static cubind_status serve(cubind_result *result, const struct request *request,
			   const struct compiler_build *build, const struct attempt *attempt)
{
	struct cache_call call = { .request = request,
				   .build = build,
				   .real_paths = attempt->flags & CUBIND_REAL_PATHS,
				   .clean_text = true,
				   .flags = wire_flags(attempt),
				   .cancel = attempt->task ? &attempt->task->abandoned : NULL };
	struct refusal refusal;

	refusal.failure = 0;
	refusal.bypass = BYPASS_DISABLED;
	if (attempt->flags & CUBIND_NO_CACHE)
		why_set(&refusal.why, 0, "the request has the flag CUBIND_NO_CACHE");
	else if (cache_run(&call, &result->served, &refusal))
		return CUBIND_OK;

	if (call.cancel && atomic_load(call.cancel))
		return error_set(CUBIND_E_INVALID, "the job was abandoned");
	if ((attempt->flags & CUBIND_LOOKUP_ONLY) && !refusal.failure)
		return error_set(CUBIND_E_NOT_CACHED, "%s", refusal.why.text);
	if (refusal.failure)
		return error_set(refusal.failure == FAILURE_CRASHED   ? CUBIND_E_CRASHED
				 : refusal.failure == FAILURE_INVALID ? CUBIND_E_INVALID
								      : CUBIND_E_LIMIT,
				 "%s", refusal.why.text);
	if (attempt->task && !pool_drop_deadline(attempt->task))
		return error_set(CUBIND_E_TIMED_OUT, "the time is up, and %s", refusal.why.text);
	cache_count_bypass(refusal.bypass);
	result->bypass_reason = arena_text(&result->served.arena, refusal.why.text);
	uint64_t started = monotonic_us();
	cubind_status status = run_here(&result->served, request, build);
	cache_log_bypass(build->compiler, request->name, refusal.bypass, refusal.why.text,
			 monotonic_us() - started);
	return status;
}

cubind_status result_obtain(cubind_result **out, const struct request *request,
			    const struct compiler_build *build, const struct attempt *attempt)
{
	cubind_result *result = calloc(1, sizeof(*result));

	*out = NULL;
	if (!result)
		return error_no_memory();
	cubind_status status = serve(result, request, build, attempt);
	if (status == CUBIND_OK)
		status = result_describe(result, request);
	if (status == CUBIND_OK)
		*out = result;
	else
		cubind_result_free(result);
	return status;
}
