#include "client/cache/cache.h"

#include "client/fs/naming.h"
#include "client/util/process.h"
#include "client/cache/recorder.h"
#include "client/cache/run_log.h"
#include "client/util/run.h"
#include "compiler/compiler.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns BYPASS_NONE, or the reason why the call cannot be cached. */
static enum bypass find_obstacle(const struct cache_call *call, struct refusal *refusal)
{
	const struct request *request = call->request;
	const struct compiler_build *build = call->build;
	const char *variable = compiler_variable_set(build->compiler);
	struct why *why = &refusal->why;
	struct option_use use;

	if (parse_switch(process_variable("CUBIND_DISABLE")))
		return why_set(why, BYPASS_DISABLED, "CUBIND_DISABLE is set");
	if (request_check_limits(request, why) < 0) {
		refusal->failure = FAILURE_LIMIT;
		return BYPASS_LIMIT;
	}
	if (build->unidentified)
		return why_set(why, BYPASS_TOOLKIT, "%s %s", build->library, build->unidentified);
	if (variable)
		return why_set(why, BYPASS_ENVIRONMENT,
			       "%s is set, which changes what the compiler does", variable);
	if (option_find(request, OPTION_UNCACHEABLE, &use))
		return why_set(why, BYPASS_OPTION, "the option %s cannot be cached",
			       request->options[use.first]);
	return BYPASS_NONE;
}

enum bypass cache_bypass_for(int status)
{
	switch (status) {
	case FAILURE_UNCACHEABLE:
		return BYPASS_FILE;
	case FAILURE_TOOLKIT:
		return BYPASS_TOOLKIT;
	case FAILURE_LIMIT:
		return BYPASS_LIMIT;
	case FAILURE_CRASHED:
	case FAILURE_TIMED_OUT:
	case FAILURE_MEMORY:
		return BYPASS_WORKER_FAILED;
	default:
		return status < 0 ? BYPASS_NO_DAEMON : BYPASS_BUSY;
	}
}

/* `status` is what resolve has returned. */
static void refuse_for(struct refusal *refusal, int status, const struct file_view *files)
{
	if (status == FAILURE_UNCACHEABLE && files->trouble) {
		refusal->why = files->why;
		if (files->trouble == -EFBIG)
			status = FAILURE_LIMIT;
		if (files->trouble == -EILSEQ)
			refusal->failure = FAILURE_INVALID;
	}
	refusal->bypass = status == FAILURE_ABSENT ? BYPASS_NONE : cache_bypass_for(status);
	if (refusal->bypass == BYPASS_LIMIT || refusal->bypass == BYPASS_WORKER_FAILED)
		refusal->failure = (enum failure)status;
}

/* Line information names the directory by $PWD, where that leads to it by a link. */
static void note_pwd(struct request *request, struct arena *arena)
{
	char *spelled = get_current_dir_name(), cwd[PATH_MAX];

	if (spelled && spelled[0] == '/' && getcwd(cwd, sizeof(cwd)) && strcmp(spelled, cwd) != 0)
		request->pwd = arena_text(arena, spelled);
	free(spelled);
}

/* Adds what only the calling process knows, so that a record can repeat the call. */
static enum bypass settle(struct cache_call *call, struct request *request, struct arena *arena,
			  struct why *why)
{
	if (call->build->compiler->prepare &&
	    call->build->compiler->prepare(request, call->build, arena, why) < 0)
		return BYPASS_OPTION;
	if (request_type(request)->has_source &&
	    (call->real_paths || option_find(request, OPTION_DEBUG_INFO, NULL)))
		note_pwd(request, arena);
	if (arena->failed)
		return why_set(why, BYPASS_LIMIT, "out of memory");
	call->temporary_name = name_is_temporary(request);
	return BYPASS_NONE;
}

static bool fetch(const struct cache_call *call, const char *spool, struct rpc_reply *served,
		  struct refusal *refusal)
{
	struct disk_view disk;
	struct resolution resolution = { .call = call,
					 .files = &disk.view,
					 .flags = call->flags | (spool ? COMPILE_WANT_TRACE : 0) |
						  (run_current() ? COMPILE_WANT_ENTRY : 0) };

	disk_view_init(&disk, &resolution.paths, call->clean_text);
	int r = resolve(&resolution, served, &refusal->why);
	if (r != 0) {
		rpc_reply_deinit(served); /* It may hold a result that cannot be used. */
		if (resolution.uses_clock)
			refusal->bypass = BYPASS_CLOCK;
		else
			refuse_for(refusal, r, &disk.view);
		return false;
	}
	served->paths = resolution.paths;
	if (spool)
		recorder_add_served(spool, call, &resolution.canonical, served, &disk);
	return true;
}

void cache_log_served(const struct compiler *compiler, const struct rpc_reply *served,
		      uint64_t waited_us)
{
	run_log_add(&(struct run_event){ .origin = served->origin,
					 .ahead = served->ahead,
					 .compiler = compiler->name,
					 .name = served->name,
					 .entry = served->entry,
					 .compile_us = served->result.micros,
					 .waited_us = waited_us });
}

bool cache_run(const struct cache_call *call, struct rpc_reply *served, struct refusal *refusal)
{
	struct request request = *call->request;
	struct cache_call settled = *call;
	const char *spool = process_variable(RECORD_VARIABLE);
	SCOPED(arena) scratch = { 0 };
	uint64_t started = monotonic_us();

	*served = (struct rpc_reply){ 0 };
	settled.request = &request;
	settled.real_paths |= parse_switch(process_variable("CUBIND_REAL_PATHS"));
	refusal->failure = 0;
	refusal->bypass = find_obstacle(call, refusal);
	if (!refusal->bypass)
		refusal->bypass = settle(&settled, &request, &scratch, &refusal->why);
	if (refusal->bypass || !fetch(&settled, spool, served, refusal)) {
		if (spool && !(call->flags & COMPILE_LOOKUP_ONLY) &&
		    !(call->cancel && atomic_load(call->cancel)))
			recorder_add_refused(spool, &settled, refusal);
		return false;
	}
	if (!request_type(call->request)->is_step)
		cache_log_served(call->build->compiler, served, monotonic_us() - started);
	return true;
}

void cache_count_bypass(enum bypass reason)
{
	if (reason != BYPASS_DISABLED && reason != BYPASS_NO_DAEMON)
		rpc_report_bypass(reason);
}

void cache_log_bypass(const struct compiler *compiler, const char *name, enum bypass reason,
		      const char *cause, uint64_t waited_us)
{
	run_log_add(&(struct run_event){ .origin = ORIGIN_IN_PROCESS,
					 .bypass = reason,
					 .compiler = compiler->name,
					 .name = name,
					 .cause = cause,
					 .waited_us = waited_us });
}
