/* The second promise: a request that the cache cannot serve is compiled in this process. */
#include "client/api/result.h"
#include "client/rpc/connection.h"
#include "client/util/error.h"
#include "compiler/run.h"

#include <errno.h>
#include <stdlib.h>

static cubind_status run_here(struct rpc_reply *served, const struct request *request,
			      const struct compiler_build *build)
{
	struct loaded_compiler compiler;
	struct why why;

	/* The loader needs a descriptor, and ours may be the last ones. */
	if (compiler_load(&compiler, build, &why) < 0) {
		rpc_connections_close_idle();
		if (compiler_load(&compiler, build, &why) < 0)
			return error_set(CUBIND_E_TOOLKIT, "%s", why.text);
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

static cubind_status serve(cubind_result *result, const struct request *request,
			   const struct compiler_build *build, const struct attempt *attempt)
{
	struct cache_call call = { .request = request,
				   .build = build,
				   .real_paths = attempt->flags & CUBIND_REAL_PATHS,
				   .clean_text = true,
				   .background = attempt->flags & CUBIND_BACKGROUND,
				   .hit_only = attempt->hit_only,
				   .cancel = attempt->cancel };
	struct refusal refusal;

	refusal.failure = 0;
	refusal.bypass = BYPASS_DISABLED;
	if (attempt->flags & CUBIND_NO_CACHE)
		why_set(&refusal.why, 0, "the request has the flag CUBIND_NO_CACHE");
	else if (cache_run(&call, &result->served, &refusal))
		return CUBIND_OK;

	if (attempt->cancel && atomic_load(attempt->cancel))
		return error_set(CUBIND_E_INVALID, "the job was abandoned");
	if (attempt->hit_only)
		return error_set(CUBIND_E_INVALID, "%s", refusal.why.text);
	if (refusal.failure)
		return error_set(refusal.failure == FAILURE_CRASHED   ? CUBIND_E_CRASHED
				 : refusal.failure == FAILURE_INVALID ? CUBIND_E_INVALID
								      : CUBIND_E_LIMIT,
				 "%s", refusal.why.text);
	cache_count_bypass(build->compiler, refusal.bypass);
	result->bypass_reason = arena_text(&result->served.arena, refusal.why.text);
	return run_here(&result->served, request, build);
}

static void describe(cubind_result *result, const struct request *request)
{
	const struct result *answer = &result->served.result;
	struct arena *arena = &result->served.arena;
	struct option_use arch;

	result->log = (const char *)answer->parts[PART_LOG].data;
	if (answer->parts[PART_INFO_LOG].data[0])
		result_add_to_log(result, "%s", (const char *)answer->parts[PART_INFO_LOG].data);
	result->arch = "";
	if (option_find(request, OPTION_ARCH, &arch) && arch.value)
		result->arch = arena_copy(arena, span_of(arch.value, arch.value_len));
	if (request->name_count == 0)
		return;

	result->expressions = arena_array(arena, request->name_count, sizeof(char *));
	result->lowered = arena_array(arena, request->name_count, sizeof(char *));
	if (arena->failed)
		return;
	result->name_count = request->name_count;
	for (size_t i = 0; i < request->name_count; i++)
		result->expressions[i] = arena_text(arena, request->names[i]);
	result_lowered_names(answer, result->lowered, result->name_count);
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
		describe(result, request);
	if (status == CUBIND_OK && result->served.arena.failed)
		status = error_no_memory();
	if (status == CUBIND_OK)
		*out = result;
	else
		cubind_result_free(result);
	return status;
}
