#include "client/cli/program/launcher.h"

#include "client/cache/cache.h"
#include "client/cli/program/outline.h"
#include "client/cli/program/outputs.h"
#include "client/cli/program/replay.h"
#include "client/cli/program/tracer.h"
#include "client/cli/program/wrappers.h"
#include "client/cli/util/crypto.h"
#include "client/cli/util/supervise.h"
#include "client/util/log.h"
#include "client/util/process.h"
#include "compiler/program.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the child tells its parent, in memory that they share. */
struct verdict {
	atomic_bool given;
	atomic_bool released; /* the child stays, and is not to be waited for */
	int wait_status; /* the program's; or negative if it is still to be run */
};

struct launch {
	struct invocation call;
	struct accesses accesses;
	struct tracer tracer;
	struct rpc_maker maker;
	struct verdict *verdict;
};

static void give_verdict(struct verdict *verdict, int wait_status)
{
	verdict->wait_status = wait_status;
	verdict->given = true;
}

static void beat(void *maker)
{
	rpc_maker_beat(maker);
}

/* The tracer may be why it failed, so the plain program has the last word. */
static int confirm(struct launch *launch, int status)
{
	struct accesses *accesses = &launch->accesses;

	if ((status == 0 && !accesses->hindered) || status < 0 || !launch->tracer.filtered ||
	    !accesses_allow_second_run(accesses)) {
		accesses_release_streams(accesses);
		return status;
	}
	if (accesses->hindered)
		accesses_remove_new_files(accesses);
	launch->tracer.plain = true;
	int plain_status = tracer_run(&launch->tracer);
	if (plain_status != status)
		invocation_refuse(&launch->call, BYPASS_TRACING, "it fails only when it is traced");
	return plain_status;
}

static void make(struct rpc_maker *maker, struct buf *made)
{
	struct launch *launch = CONTAINER_OF(maker, struct launch, maker);
	struct invocation *call = &launch->call;
	uint64_t started = monotonic_us();

	launch->accesses.call = call;
	accesses_init(&launch->accesses);
	launch->tracer = (struct tracer){ .context.accesses = &launch->accesses,
					  .tick = beat,
					  .tick_context = maker };
	wrappers_note_preloads(&launch->accesses);
	int status = tracer_run(&launch->tracer);
	uint64_t took_us = monotonic_us() - started;
	status = confirm(launch, status);
	give_verdict(launch->verdict, status);
	if (status < 0)
		invocation_refuse(call, BYPASS_TRACING, "it cannot be started: %s",
				  strerror(-status));
	else if (!WIFEXITED(status) || (status && launch->accesses.cannot_be_repeated))
		invocation_refuse(call, BYPASS_WORKER_FAILED, "it was interrupted");
	if (call->refusal.bypass)
		return;

	size_t opened = field_open(made, TAG_RESULT);
	outputs_collect(&launch->accesses, WEXITSTATUS(status), took_us, made);
	field_close(made, opened);
	rpc_maker_beat(maker);
	opened = field_open(made, TAG_TRACE);
	outline_write(&launch->accesses, status != 0, made);
	field_close(made, opened);
	field_put(made, TAG_CWD, span_of(call->roots.at->text.data, call->roots.at->text.len + 1));
	if (made->failed || call->arena.failed)
		invocation_refuse(call, BYPASS_LIMIT, "out of memory");
	if (call->refusal.bypass)
		buf_deinit(made);
}

/* `status` is rpc_compile's. */
static void note_failure(struct invocation *call, int status, const struct why *why)
{
	const char *changed = call->view.view.why.text;

	if (status == FAILURE_UNCACHEABLE)
		invocation_refuse(call, BYPASS_FILE, "%s changed during the compile",
				  *changed ? root_map_spell(&call->roots, changed) : "a file");
	else
		invocation_refuse(call, cache_bypass_for(status), "%s", why->text);
}

static int ask(struct launch *launch, struct rpc_reply *served, struct why *why)
{
	struct invocation *call = &launch->call;
	struct paths paths = { .root_count = call->roots.count };
	struct rpc_request rpc = { .canonical = &call->request,
				   .files = &call->view.view,
				   .paths = &paths,
				   .flags = COMPILE_WANT_ENTRY,
				   .maker = &launch->maker };

	paths.roots = arena_array(&call->arena, paths.root_count, sizeof(*paths.roots));
	if (!paths.roots)
		return why_set(why, -ENOMEM, "out of memory");
	for (size_t i = 0; i < paths.root_count; i++)
		paths.roots[i] = call->roots.at[i].text;
	launch->maker.make = make;
	return rpc_compile(&rpc, served, why);
}

static void serve(struct launch *launch)
{
	struct invocation *call = &launch->call;
	uint64_t started = monotonic_us();
	struct rpc_reply served = { 0 };
	struct why why;
	int r = ask(launch, &served, &why);

	if (r != 0)
		note_failure(call, r, &why);
	else if (launch->maker.called)
		served.origin = ORIGIN_COMPILED;
	else if (replay_result(call, &served.result))
		give_verdict(launch->verdict, W_EXITCODE(served.result.status & 0xff, 0));
	if (!call->refusal.bypass)
		cache_note_entry(call->compiler, call->first_input, &served,
				 monotonic_us() - started);
	rpc_reply_deinit(&served);
}

static void stay_as_tracer(struct launch *launch)
{
	pid_t parent = getppid();

	prctl(PR_SET_PDEATHSIG, 0);
	launch->verdict->released = true;
	kill(parent, SIGCHLD);
	tracer_finish(&launch->tracer);
}

static void run_child(struct launch *launch)
{
	struct invocation *call = &launch->call;
	struct why why;

	if (parse_switch(process_variable("CUBIND_DISABLE")))
		invocation_refuse(call, BYPASS_DISABLED, "CUBIND_DISABLE is set");
	else if (crypto_load(&why) < 0)
		invocation_refuse(call, BYPASS_TOOLKIT, "%s", why.text);
	else if (invocation_read(call))
		serve(launch);
	if (!launch->verdict->given)
		give_verdict(launch->verdict, -1);
	if (call->refusal.bypass) {
		cache_count_bypass(call->compiler, call->refusal.bypass);
		log_bypass(call->compiler, call->first_input, call->refusal.bypass,
			   call->refusal.why.text);
	}
	if (launch->tracer.filtered && tracer_is_needed(&launch->tracer))
		stay_as_tracer(launch);
	buf_deinit(&launch->maker.made);
	accesses_deinit(&launch->accesses);
	invocation_deinit(call);
}

/* As opposed to a signal that was meant for the compile. A strict seccomp profile sends SIGSYS. */
static bool is_own_fault(int wait_status)
{
	int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : SIGSEGV;

	return number == SIGSEGV || number == SIGSYS || number == SIGBUS || number == SIGILL ||
	       number == SIGXFSZ;
}

/* Returns the program's wait status; or a negative one if it is still to be run. */
static int run_supervised(struct launch *launch)
{
	struct verdict *verdict = mmap(NULL, sizeof(*verdict), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct supervisor supervisor;

	if (verdict == MAP_FAILED)
		return -1;
	launch->verdict = verdict;
	pid_t child = supervisor_fork(&supervisor);
	if (child == 0) {
		run_child(launch);
		exit(0);
	}
	int status = child < 0 ? 0 : supervisor_wait(&supervisor, &verdict->released);
	if (verdict->given && (verdict->wait_status >= 0 || is_own_fault(status)))
		status = verdict->wait_status;
	else if (is_own_fault(status))
		status = -1;
	if (status < 0)
		supervisor_restore(&supervisor);
	return status;
}

int launcher_run(const struct compiler *compiler, const char *path, char *const *argv)
{
	struct launch launch = { .call = { .compiler = compiler, .path = path, .argv = argv } };
	char found[PATH_MAX];
	int status = -1;

	if (!strchr(path, '/') && find_on_path(path, found))
		launch.call.path = found;
	if (strchr(launch.call.path, '/') && access(launch.call.path, X_OK) == 0 &&
	    process_selects(compiler) && program_compiles(compiler, argv + 1))
		status = run_supervised(&launch);
	return status < 0 ? supervisor_become(path, argv) : supervisor_mirror(status);
}
