#include "client/program/launcher.h"

#include "client/cache/recorder.h"
#include "client/program/outline.h"
#include "client/program/outputs.h"
#include "client/program/overlay.h"
#include "client/program/redirect.h"
#include "client/program/replay.h"
#include "client/program/snapshot.h"
#include "client/program/tracer.h"
#include "client/program/wrappers.h"
#include "client/util/crypto.h"
#include "client/program/supervise.h"
#include "client/util/process.h"
#include "compiler/program.h"
#include "proto/util/clock.h"
#include "proto/util/path.h"

#include <stdlib.h>
#include <string.h>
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
	struct verdict *verdict;
};

static void give_verdict(struct verdict *verdict, int wait_status)
{
	verdict->wait_status = wait_status;
	verdict->given = true;
}

/* The tracer may be why it failed, so the plain program has the last word. */
static int confirm(struct launch *launch, int status)
{
	struct accesses *accesses = &launch->accesses;

	if ((status == 0 && !accesses->hindered) || status < 0 || !launch->tracer.filtered ||
	    !accesses_allow_second_run(accesses) || redirect_scratch()) {
		accesses_release_streams(accesses);
		return status;
	}
	if (accesses->hindered)
		accesses_remove_new_files(accesses);
	launch->tracer.plain = true;
	int plain_status = tracer_run(&launch->tracer);
	if (plain_status != status)
		entry_refuse(&launch->call.entry, BYPASS_TRACING,
			     "it fails only when it is traced");
	return plain_status;
}

/* An entry is kept only if nothing in it shows that it was made in an overlay. */
static void check_overlay(struct launch *launch, const char *scratch, const struct buf *made)
{
	struct entry *entry = &launch->call.entry;
	char found[PATH_MAX], path[PATH_MAX];
	size_t cursor = 0;

	if (span_has(buf_span(made), basename(scratch)) ||
	    span_has(buf_span(&entry->trace), basename(scratch)))
		entry_refuse(entry, BYPASS_FILE, "it runs a file that is not on this machine");
	/* An overlay cannot remove what the disk has. */
	for (const struct written *file; (file = table_next(&launch->accesses.written, &cursor));)
		if (file->touched && !program_file_is_temporary(file->path) &&
		    path_absolute(path, file->path) == 0 && access(path, F_OK) == 0 &&
		    overlay_resolve(scratch, path, 0, found) != OVERLAY_SCRATCH)
			entry_refuse(entry, BYPASS_FILE, "it removes %s", file->path);
}

static void make(struct rpc_maker *maker, struct buf *made)
{
	struct launch *launch = CONTAINER_OF(maker, struct launch, call.entry.maker);
	struct invocation *call = &launch->call;
	uint64_t started = monotonic_us();

	accesses_init(&launch->accesses, call);
	launch->tracer = (struct tracer){ .context = { &launch->accesses, &call->entry } };
	wrappers_note_preloads(&launch->accesses);
	int status = tracer_run(&launch->tracer);
	uint64_t took_us = monotonic_us() - started;
	status = confirm(launch, status);
	give_verdict(launch->verdict, status);
	if (status < 0)
		entry_refuse(&call->entry, BYPASS_TRACING, "it cannot be started: %s",
			     strerror(-status));
	else if (!WIFEXITED(status) || (status && launch->accesses.cannot_be_repeated))
		entry_refuse(&call->entry, BYPASS_WORKER_FAILED, "it was interrupted");
	else if (status && redirect_scratch())
		entry_refuse(&call->entry, BYPASS_WORKER_FAILED, "it failed with status %d",
			     WEXITSTATUS(status));
	if (call->entry.refusal.bypass)
		return;

	size_t opened = field_open(made, TAG_RESULT);
	outputs_collect(&launch->accesses, WEXITSTATUS(status), took_us, made);
	field_close(made, opened);
	rpc_maker_beat(maker);
	if (!call->entry.refusal.bypass)
		outline_write(&launch->accesses, status != 0);
	if (redirect_scratch())
		check_overlay(launch, redirect_scratch(), made);
	entry_put(&call->entry, made);
}

static void stay_as_tracer(struct launch *launch)
{
	pid_t parent = getppid();

	prctl(PR_SET_PDEATHSIG, 0);
	launch->verdict->released = true;
	kill(parent, SIGCHLD);
	tracer_finish(&launch->tracer);
}

static enum entry_state look_up(struct launch *launch, const struct compiler *compiler,
				unsigned flags)
{
	struct entry *entry = &launch->call.entry;
	struct why why;

	entry_init(entry, compiler);
	entry->maker.make = make;
	if (!entry->refusal.bypass && crypto_load(&why) < 0)
		entry_refuse(entry, BYPASS_TOOLKIT, "%s", why.text);
	if (!entry->refusal.bypass)
		invocation_read(&launch->call);
	return entry_look_up(entry, flags, NULL);
}

/* nvcc's objects differ each time, so no link of them can be built beforehand. */
static bool only_links(const struct invocation *call)
{
	const struct entry *entry = &call->entry;
	bool links = entry->compiler->program->slow_link_option && entry->request.item_count;

	for (size_t i = 0; links && i < entry->request.item_count; i++)
		links = program_input_is_compiled(entry->compiler, call->inputs[i]);
	return links;
}

static void run_child(struct launch *launch, const struct compiler *compiler)
{
	struct entry *entry = &launch->call.entry;
	/* A command that an adapter has marked is of no use without that adapter's entries. */
	const char *spool =
		process_variable(ANY_COMPILE_VARIABLE) ? NULL : process_variable(RECORD_VARIABLE);

	if (look_up(launch, compiler, spool ? COMPILE_WANT_TRACE : 0) == ENTRY_HIT &&
	    replay_result(&launch->call, &entry->served.result))
		give_verdict(launch->verdict, W_EXITCODE(entry->served.result.status & 0xff, 0));
	if (!launch->verdict->given)
		give_verdict(launch->verdict, -1);
	entry->is_optional = only_links(&launch->call);
	if (spool && !entry->refusal.bypass && !entry->is_optional)
		snapshot_write(&launch->call, spool);
	entry_count(entry);
	if (launch->tracer.filtered && tracer_is_needed(&launch->tracer))
		stay_as_tracer(launch);
	accesses_deinit(&launch->accesses);
	entry_deinit(entry);
}

/* As opposed to a signal that was meant for the compile. A strict seccomp profile sends SIGSYS. */
static bool is_own_fault(int wait_status)
{
	int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : SIGSEGV;

	return number == SIGSEGV || number == SIGSYS || number == SIGBUS || number == SIGILL ||
	       number == SIGXFSZ;
}

/* Returns the program's wait status; or a negative one if it is still to be run. */
static int run_supervised(struct launch *launch, const struct compiler *compiler)
{
	struct verdict *verdict = mmap(NULL, sizeof(*verdict), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct supervisor supervisor;

	if (verdict == MAP_FAILED)
		return -1;
	launch->verdict = verdict;
	pid_t child = supervisor_fork(&supervisor);
	if (child == 0) {
		run_child(launch, compiler);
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
	struct launch launch = { .call = { .path = path, .argv = argv } };
	char found[PATH_MAX];
	int status = -1;

	if (!strchr(path, '/') && find_on_path(path, found))
		launch.call.path = found;
	if (strchr(launch.call.path, '/') && access(launch.call.path, X_OK) == 0 &&
	    process_selects_run(compiler, argv + 1))
		status = run_supervised(&launch, compiler);
	return status < 0 ? supervisor_become(path, argv) : supervisor_mirror(status);
}

void launcher_prewarm(struct launcher_outcome *out, const struct compiler *compiler,
		      const char *path, char *const *argv, unsigned flags)
{
	struct verdict verdict = { 0 };
	struct launch launch = { .call = { .path = path, .argv = argv }, .verdict = &verdict };
	struct entry *entry = &launch.call.entry;

	out->absent = look_up(&launch, compiler, flags) == ENTRY_ABSENT;
	if (entry->refusal.bypass) {
		out->why = entry->refusal.why;
	} else if (entry->served.result.status) {
		why_set(&out->why, 0, "it failed with status %d", entry->served.result.status);
		replay_result(&launch.call, &entry->served.result);
	} else if (entry->served.entry.len == sizeof(out->entry)) {
		out->origin = entry->served.origin;
		memcpy(out->entry, entry->served.entry.data, sizeof(out->entry));
	}
	accesses_deinit(&launch.accesses);
	entry_deinit(entry);
}
