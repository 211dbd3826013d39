/*
 * A job is one call for one arch. Jobs run in waves, so that a link finds the outputs that feed it:
 * wave 0 has all that is fed by nothing.
 */
#include "client/record/replay.h"

#include "client/record/replay_commands.h"
#include "client/record/view.h"
#include "client/util/thread_pool.h"
#include "client/util/process.h"
#include "client/cache/resolve.h"
#include "client/api/toolkits.h"
#include "compiler/compiler.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define BUSY_TRIES 8
#define BUSY_PAUSE_US 50000 /* doubles with each try */
#define LEAST_WORK_US 10000

/* The compiler that stands in for one of the record's. */
struct stand_in {
	struct compiler_build build;
	const struct toolkit *new_toolkit; /* if it is another build */
	struct why missing; /* empty if it was found */
};

struct plan {
	const struct record_call *call;
	const struct stand_in *compiler;
	struct replay_job *jobs;
	size_t job_count;
	size_t wave;
	bool fixed; /* its arch does not follow the GPU's */
	bool feeds; /* a later call needs its outputs */
};

struct replay_job {
	struct task task;
	struct replay_run *run;
	const struct plan *plan;
	size_t target; /* index among the replay's archs */
	struct replay_outcome outcome;
	struct rpc_reply served;
	int lost; /* -errno if there was no daemon */
	struct list link; /* among the ended jobs, under process_lock */
};

struct replay_run {
	struct replay *replay;
	struct record_files files;
	struct plan *plans;
	struct table stand_ins; /* by compiler id */
	struct arena arena;
	struct replay_progress progress;
	struct list ended;
	sem_t ending;
	atomic_bool cancel;
};

/*
 * A record is untrusted, and the daemon will load what is found here. So the path must be that of
 * a library which this user or root has installed, spelled as compiler_identify leaves it.
 */
static bool find_at_recorded_path(struct compiler_build *build, const struct record_call *call)
{
	const struct compiler *compiler = compiler_for(call->request.kind);
	const char *base = strrchr(call->library, '/');
	struct why ignored;
	struct stat st;

	return base && text_starts_with(base + 1, compiler->library) &&
	       stat(call->library, &st) == 0 && (st.st_uid == 0 || st.st_uid == geteuid()) &&
	       !(st.st_mode & S_IWOTH) &&
	       compiler_identify(build, compiler, call->library, &ignored) == 0 &&
	       strcmp(build->library, call->library) == 0 &&
	       strcmp(build->id, call->request.compiler) == 0;
}

static void find_stand_in(struct stand_in *found, const struct replay *replay,
			  const struct record_call *call)
{
	const struct compiler *compiler = compiler_for(call->request.kind);
	const struct toolkit *toolkit = replay->toolkit;
	const struct compiler_build *build = NULL;

	if (toolkit || toolkits_get(NULL, &toolkit) == CUBIND_OK)
		build = toolkit_build(toolkit, call->request.kind);
	bool same = build && strcmp(build->id, call->request.compiler) == 0;
	if (same || (build && replay->toolkit)) {
		found->build = *build;
		found->new_toolkit = same ? NULL : toolkit;
	} else if (replay->toolkit) {
		why_set(&found->missing, 0, "no %s was installed with %s", compiler->title,
			toolkit->builds->library);
	} else if (replay->lookup_only) {
		found->build = (struct compiler_build){ .compiler = compiler,
							.major = (int)call->release / 100,
							.minor = (int)call->release % 100 };
		stpcpy(found->build.id, call->request.compiler);
	} else if (!find_at_recorded_path(&found->build, call)) {
		why_set(&found->missing, 0,
			"the recorded build of %s, %s, is not here; name it or another with "
			"--toolkit",
			compiler->title, call->library);
	}
}

static const struct stand_in *stand_in_for(struct replay_run *run, const struct record_call *call)
{
	struct span id = span_of_text(call->request.compiler);
	struct stand_in *found = table_get(&run->stand_ins, id);

	if (!found && (found = arena_array(&run->arena, 1, sizeof(*found)))) {
		find_stand_in(found, run->replay, call);
		table_put(&run->stand_ins, &run->arena, id, found);
	}
	return found;
}

__attribute__((format(printf, 2, 3))) static void fail(struct replay_job *job, const char *format,
						       ...)
{
	va_list args;

	va_start(args, format);
	job->outcome.end = REPLAY_FAILED;
	buf_vprintf(&job->outcome.cause, format, args);
	va_end(args);
}

static bool feed_inputs(struct replay_job *job, struct request *request, struct arena *arena)
{
	const struct record_call *call = job->plan->call;
	struct request_item *items = arena_array(arena, request->item_count, sizeof(*items));

	for (size_t i = 0; items && i < request->item_count; i++)
		items[i] = request->items[i];
	for (size_t i = 0; items && i < call->feed_count; i++) {
		const struct record_feed *feed = &call->feeds[i];
		const struct plan *source = &job->run->plans[feed->call];
		const struct replay_job *made = &source->jobs[source->fixed ? 0 : job->target];
		struct span output = made->served.result.parts[feed->part];
		if (made->outcome.end == REPLAY_ABSENT) {
			job->outcome.end = REPLAY_ABSENT;
			return false;
		}
		if (made->outcome.end == REPLAY_FAILED ||
		    !record_output_stem(output, feed->part).len) {
			fail(job, "its input %u could not be built", feed->item + 1);
			return false;
		}
		retarget_input(&items[feed->item], output, feed->part, arena);
	}
	if (items)
		request->items = items;
	return true;
}

static int resolve_patiently(struct replay_job *job, struct resolution *resolution, struct why *why)
{
	int r = resolve(resolution, &job->served, why);

	for (int tries = 0; r == FAILURE_BUSY && tries < BUSY_TRIES && !job->run->cancel; tries++) {
		usleep(BUSY_PAUSE_US << tries);
		r = resolve(resolution, &job->served, why);
	}
	return r;
}

static void conclude(struct replay_job *job, const struct request *canonical)
{
	const struct result *result = &job->served.result;
	const char *log = (const char *)result->parts[PART_LOG].data;

	job->outcome.origin = job->served.origin;
	if (job->served.entry.len == sizeof(job->outcome.entry))
		memcpy(job->outcome.entry, job->served.entry.data, sizeof(job->outcome.entry));
	if (result->status && !(job->plan->call->flags & CALL_REFUSED)) {
		if (*log)
			fail(job, "%s", log);
		else
			fail(job, "%s gave status %d and no log",
			     compiler_for(canonical->kind)->title, result->status);
	} else if (job->run->replay->lookup_only) {
		request_encode(canonical, &job->outcome.canonical);
		buf_append(&job->outcome.trace, job->served.trace.data, job->served.trace.len);
	}
}

static void submit(struct replay_job *job, const struct request *request)
{
	const struct record_call *recorded = job->plan->call;
	const struct stand_in *compiler = job->plan->compiler;
	struct cache_call call = { .request = request,
				   .build = &compiler->build,
				   .real_paths = recorded->flags & CALL_REAL_PATHS,
				   .temporary_name = recorded->flags & CALL_TEMPORARY_NAME,
				   .cancel = &job->run->cancel };
	struct record_view view;
	struct resolution resolution = { .call = &call,
					 .files = &view.view,
					 .flags = job->run->replay->lookup_only
							  ? COMPILE_LOOKUP_ONLY | COMPILE_WANT_TRACE
							  : COMPILE_BACKGROUND | COMPILE_WANT_ENTRY,
					 .cwd = request->cwd };
	struct why why;

	record_view_init(&view, &job->run->files, recorded, compiler->new_toolkit,
			 &resolution.paths);
	int r = resolve_patiently(job, &resolution, &why);
	if (r == 0)
		conclude(job, &resolution.canonical);
	else if (r == FAILURE_ABSENT)
		job->outcome.end = REPLAY_ABSENT;
	else
		fail(job, "%s",
		     r == FAILURE_UNCACHEABLE && view.view.trouble ? view.view.why.text : why.text);
	if (r < 0)
		job->lost = r;
	arena_deinit(&view.arena);
}

static void attempt(struct replay_job *job, struct arena *arena)
{
	const struct plan *plan = job->plan;
	const struct record_call *call = plan->call;
	struct request request = call->request;
	struct arch arch;

	if (!plan->fixed)
		retarget_arch(&request, job->run->replay->archs[job->target], arena);
	if (retarget_current_arch(&request, &arch))
		job->outcome.arch = arch_format(arch);
	if (plan->compiler->new_toolkit)
		retarget_toolkit(&request, call, plan->compiler->new_toolkit, arena);

	if (call->obstacle)
		fail(job, "it cannot be cached: %s", call->obstacle);
	else if (plan->compiler->missing.text[0])
		fail(job, "%s", plan->compiler->missing.text);
	else if (feed_inputs(job, &request, arena))
		submit(job, &request);
}

static void run_job(struct task *task)
{
	struct replay_job *job = CONTAINER_OF(task, struct replay_job, task);
	struct arena arena = { 0 };

	if (!job->run->cancel)
		attempt(job, &arena);
	arena_deinit(&arena);
	if (!job->plan->feeds)
		rpc_reply_deinit(&job->served);
	process_lock();
	list_append(&job->run->ended, &job->link);
	process_unlock();
	sem_post(&job->run->ending);
}

static void keep_job(struct task *task)
{
	(void)task;
}

static uint64_t work_of(const struct replay_job *job)
{
	uint64_t micros = job->plan->call->micros;

	return micros > LEAST_WORK_US ? micros : LEAST_WORK_US;
}

/*
 * Backwards, as a link settles what feeds it. PTX for compute_75 that was linked for sm_90 is the
 * program's own choice, and it will make the same on any GPU.
 */
static void settle_archs(struct replay_run *run)
{
	for (size_t i = run->replay->record->call_count; i-- > 0;) {
		struct plan *plan = &run->plans[i];
		struct arch own, fed;
		plan->fixed |= !retarget_current_arch(&plan->call->request, &own) ||
			       run->replay->arch_count == 0;
		for (size_t j = 0; j < plan->call->feed_count; j++) {
			struct plan *source = &run->plans[plan->call->feeds[j].call];
			source->feeds = true;
			source->fixed |= plan->fixed ||
					 !retarget_current_arch(&source->call->request, &fed) ||
					 fed.number != own.number;
		}
	}
}

static void plan_jobs(struct replay_run *run, struct plan *plan)
{
	for (size_t i = 0; i < plan->call->feed_count; i++) {
		size_t after = run->plans[plan->call->feeds[i].call].wave + 1;
		plan->wave = after > plan->wave ? after : plan->wave;
	}
	plan->compiler = stand_in_for(run, plan->call);
	size_t count = plan->fixed ? 1 : run->replay->arch_count;
	plan->jobs = arena_array(&run->arena, count, sizeof(*plan->jobs));
	for (; plan->jobs && plan->job_count < count; plan->job_count++) {
		struct replay_job *job = &plan->jobs[plan->job_count];
		*job = (struct replay_job){ .task = { .run = run_job, .destroy = keep_job },
					    .run = run,
					    .plan = plan,
					    .target = plan->job_count,
					    .outcome.call = plan->call };
		list_init(&job->link);
		run->progress.total++;
		run->progress.work_total += work_of(job);
	}
}

/* By wave, and then the longest first, so that no core is left with a long job at the end. */
static int compare_jobs(const void *left, const void *right)
{
	const struct replay_job *a = *(struct replay_job *const *)left,
				*b = *(struct replay_job *const *)right;

	if (a->plan->wave != b->plan->wave)
		return a->plan->wave < b->plan->wave ? -1 : 1;
	return (work_of(a) < work_of(b)) - (work_of(a) > work_of(b));
}

/* Returns the jobs in the order in which to run them, or NULL. */
static struct replay_job **plan_all(struct replay_run *run)
{
	const struct record *record = run->replay->record;

	run->plans = arena_array(&run->arena, record->call_count, sizeof(*run->plans));
	if (!run->plans)
		return NULL;
	for (size_t i = 0; i < record->call_count; i++)
		run->plans[i].call = &record->calls[i];
	settle_archs(run);
	for (size_t i = 0; i < record->call_count; i++)
		plan_jobs(run, &run->plans[i]);

	struct replay_job **jobs = arena_array(&run->arena, run->progress.total, sizeof(*jobs));
	if (run->arena.failed)
		return NULL;
	for (size_t i = 0, count = 0; i < record->call_count; i++)
		for (size_t j = 0; j < run->plans[i].job_count; j++)
			jobs[count++] = &run->plans[i].jobs[j];
	qsort(jobs, run->progress.total, sizeof(*jobs), compare_jobs);
	return jobs;
}

/* The next job to end, or NULL after a tick. */
static struct replay_job *await_job(struct replay_run *run)
{
	int64_t until_us = wall_clock_us() + REPLAY_TICK_US;

	if (sem_timedwait(&run->ending,
			  &(struct timespec){ until_us / 1000000, until_us % 1000000 * 1000 }) < 0)
		return NULL;
	process_lock();
	struct replay_job *job = CONTAINER_OF(list_pop(&run->ended), struct replay_job, link);
	process_unlock();
	pool_wait(&job->task);
	pool_release(&job->task);
	return job;
}

static int run_wave(struct replay_run *run, struct replay_job **jobs, size_t count, struct why *why)
{
	int r = 0;

	for (size_t i = 0; i < count; i++)
		pool_submit(&jobs[i]->task);
	while (count) {
		struct replay_job *job = await_job(run);
		if (job) {
			count--;
			run->progress.done++;
			run->progress.work_done += work_of(job);
		}
		if (r == 0 && job && job->lost)
			r = why_set(why, job->lost, "%s",
				    buf_text(&job->outcome.cause) ? buf_text(&job->outcome.cause)
								  : "");
		if (r == 0 &&
		    !run->replay->report(run->replay, job ? &job->outcome : NULL, &run->progress))
			r = why_set(why, -ECANCELED, "stopped");
		if (r < 0)
			run->cancel = true;
		if (job) {
			buf_deinit(&job->outcome.cause);
			buf_deinit(&job->outcome.canonical);
			buf_deinit(&job->outcome.trace);
		}
	}
	return r;
}

static int replay_calls(struct replay *replay, struct why *why)
{
	struct replay_run run = { .replay = replay, .ended = LIST_INIT(run.ended) };
	struct replay_job **jobs =
		record_files_init(&run.files, replay->record) ? NULL : plan_all(&run);
	size_t total = jobs ? run.progress.total : 0;
	int r = jobs ? 0 : why_set(why, -ENOMEM, "out of memory");

	sem_init(&run.ending, 0, 0);
	for (size_t first = 0, end = 0; r == 0 && first < total; first = end) {
		while (end < total && jobs[end]->plan->wave == jobs[first]->plan->wave)
			end++;
		r = run_wave(&run, jobs + first, end - first, why);
	}
	for (size_t i = 0; i < total; i++)
		rpc_reply_deinit(&jobs[i]->served);
	sem_destroy(&run.ending);
	arena_deinit(&run.arena);
	arena_deinit(&run.files.arena);
	return r;
}

int replay_run(struct replay *replay, struct why *why)
{
	int r = replay_commands(replay, why);

	return r < 0 ? r : replay_calls(replay, why);
}
