#include "client/cache/cache.h"

#include "client/fs/naming.h"
#include "client/util/process.h"
#include "client/cache/recorder.h"
#include "client/cache/run_stats.h"
#include "compiler/compiler.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool refuse(struct refusal *refusal, enum bypass bypass, enum failure failure)
{
	refusal->bypass = bypass;
	refusal->failure = failure;
	return false;
}

static bool may_cache(const struct cache_call *call, struct refusal *refusal)
{
	const struct request *request = call->request;
	const char *variable = compiler_variable_set(call->build->compiler);
	struct option_use use;

	if (parse_switch(process_variable("CUBIND_DISABLE"))) {
		why_set(&refusal->why, 0, "CUBIND_DISABLE is set");
		return refuse(refusal, BYPASS_DISABLED, 0);
	}
	if (request_check_limits(request, &refusal->why) < 0)
		return refuse(refusal, BYPASS_LIMIT, FAILURE_LIMIT);
	if (call->build->unidentified) {
		why_set(&refusal->why, 0, "%s %s", call->build->library, call->build->unidentified);
		return refuse(refusal, BYPASS_TOOLKIT, 0);
	}
	if (variable) {
		why_set(&refusal->why, 0, "%s is set, which changes what the compiler does",
			variable);
		return refuse(refusal, BYPASS_ENVIRONMENT, 0);
	}
	if (option_find(request, OPTION_UNCACHEABLE, &use)) {
		why_set(&refusal->why, 0, "the option %s cannot be cached",
			request->options[use.first]);
		return refuse(refusal, BYPASS_OPTION, 0);
	}
	return true;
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

static bool refuse_for(struct refusal *refusal, int status, const struct disk_view *disk)
{
	if (status == FAILURE_ABSENT)
		return refuse(refusal, BYPASS_NONE, 0);
	if (status == FAILURE_UNCACHEABLE && disk->view.trouble) {
		refusal->why = disk->view.why;
		if (disk->view.trouble == -EFBIG)
			return refuse(refusal, BYPASS_LIMIT, FAILURE_LIMIT);
		return refuse(refusal, BYPASS_FILE,
			      disk->view.trouble == -EILSEQ ? FAILURE_INVALID : 0);
	}
	enum bypass bypass = cache_bypass_for(status);
	return refuse(refusal, bypass,
		      bypass == BYPASS_LIMIT || bypass == BYPASS_WORKER_FAILED
			      ? (enum failure)status
			      : 0);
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
static bool settle(struct cache_call *call, struct request *request, struct arena *arena,
		   struct refusal *refusal)
{
	if (call->build->compiler->prepare &&
	    call->build->compiler->prepare(request, call->build, arena, &refusal->why) < 0)
		return refuse(refusal, BYPASS_OPTION, 0);
	if (request_type(request)->has_source &&
	    (call->real_paths || option_find(request, OPTION_DEBUG_INFO, NULL)))
		note_pwd(request, arena);
	if (arena->failed) {
		why_set(&refusal->why, 0, "out of memory");
		return refuse(refusal, BYPASS_LIMIT, 0);
	}
	call->temporary_name = name_is_temporary(request);
	return true;
}

static bool fetch(const struct cache_call *call, const char *spool, struct rpc_reply *served,
		  struct refusal *refusal)
{
	struct disk_view disk;
	struct resolution resolution = { .call = call,
					 .files = &disk.view,
					 .flags = call->flags | (spool ? COMPILE_WANT_TRACE : 0) };

	disk_view_init(&disk, &resolution.paths, call->clean_text);
	int r = resolve(&resolution, served, &refusal->why);
	if (r != 0) { /* It may hold a result that only showed why none will do. */
		rpc_reply_deinit(served);
		*served = (struct rpc_reply){ 0 };
	}
	if (resolution.uses_clock)
		return refuse(refusal, BYPASS_CLOCK, 0);
	if (r != 0)
		return refuse_for(refusal, r, &disk);
	served->paths = resolution.paths;
	if (spool)
		recorder_add_served(spool, call, &resolution.canonical, served, &disk);
	return true;
}

void cache_count_served(const struct rpc_reply *served, uint64_t waited_us)
{
	run_stats_append(&(struct run_stats_entry){ .origin = served->origin,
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
	bool answered = may_cache(call, refusal) && settle(&settled, &request, &scratch, refusal) &&
			fetch(&settled, spool, served, refusal);
	if (!answered && spool && !(call->flags & COMPILE_LOOKUP_ONLY) &&
	    !(call->cancel && atomic_load(call->cancel)))
		recorder_add_refused(spool, &settled, refusal);
	if (!answered)
		return false;
	if (!request_type(call->request)->is_step)
		cache_count_served(served, monotonic_us() - started);
	return true;
}

void cache_count_bypass(enum bypass reason)
{
	run_stats_append(
		&(struct run_stats_entry){ .origin = ORIGIN_IN_PROCESS, .bypass = reason });
	if (reason != BYPASS_DISABLED && reason != BYPASS_NO_DAEMON)
		rpc_report_bypass(reason);
}
