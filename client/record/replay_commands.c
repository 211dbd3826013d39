#include "client/record/replay_commands.h"

#include "client/record/rebuild.h"
#include "client/record/retarget_command.h"
#include "proto/row.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLOTS_MAX 256
#define MESSAGES_MAX MIB

/* One command for one arch. */
struct job {
	const struct record_entry *entry;
	const struct arch *target; /* NULL for the recorded one */
};

/* A job that runs. */
struct slot {
	struct replay_outcome outcome;
	struct launcher_outcome *shared;
	pid_t pid; /* 0 while the slot is free */
	int messages;
};

struct command_run {
	struct replay *replay;
	struct replay_progress progress;
	struct slot slots[SLOTS_MAX];
	struct pollfd ends[SLOTS_MAX]; /* of pipes that the jobs hold open; or -1 */
	size_t slot_count;
	size_t running;
	bool stopped;
};

static void report(struct command_run *run, struct replay_outcome *outcome)
{
	if (outcome) {
		run->progress.done++;
		run->progress.work_done += outcome->recorded->command->micros + 1;
	}
	run->stopped = run->stopped || !run->replay->report(run->replay, outcome, &run->progress);
	if (outcome) {
		buf_deinit(&outcome->cause);
		buf_deinit(&outcome->warning);
	}
}

/* Returns false, with a cause, if the command cannot be run. */
static bool retarget(const struct replay *replay, const struct job *job,
		     struct record_command *command, struct replay_outcome *outcome,
		     struct arena *arena)
{
	const char *naming = retarget_command_find_arch(command, arena);
	struct arch old, new;

	if (retarget_command_current_arch(command, &old)) {
		new = job->target ? retarget_respell(old, *job->target) : old;
		new.ptx_only = false;
		outcome->arch = arch_format(new);
		outcome->is_retargeted = new.number != old.number || new.suffix != old.suffix;
		if (naming && new.number != old.number)
			buf_printf(
				&outcome->warning,
				"%s itself names sm_%d, so on %s the program may compile something "
				"else; record it on that GPU",
				naming, old.number, outcome->arch.text);
	}
	if (outcome->is_retargeted)
		retarget_command_arch(command, *job->target, arena);
	if (!replay->record->is_trusted)
		buf_append_text(&outcome->cause,
				"a command is run only from a record that this user or root owns, "
				"and that others cannot write to");
	else if (replay->toolkit && command->compiler->program->relocatable &&
		 !retarget_command_toolkit(command, replay->toolkit, arena))
		buf_printf(&outcome->cause, "no %s was installed with %s",
			   basename(command->program), replay->toolkit->builds->library);
	else if (arena->failed)
		buf_append_text(&outcome->cause, "out of memory");
	else
		return true;
	return false;
}

static void become_job(const struct command_run *run, const struct slot *slot,
		       const struct record_command *command, pid_t parent)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() == parent && dup2(nothing, STDIN_FILENO) >= 0 &&
	    dup2(slot->messages, STDOUT_FILENO) >= 0 && dup2(slot->messages, STDERR_FILENO) >= 0)
		rebuild_run(slot->shared, command,
			    run->replay->lookup_only ? COMPILE_LOOKUP_ONLY : COMPILE_BACKGROUND);
	_exit(0);
}

static void start(struct command_run *run, size_t index, const struct job *job)
{
	struct record_command command = *job->entry->command;
	struct slot *slot = &run->slots[index];
	SCOPED(arena) arena = { 0 };
	int ends[2] = { -1, -1 };
	pid_t parent = getpid();

	slot->outcome = (struct replay_outcome){ .recorded = job->entry, .end = REPLAY_FAILED };
	*slot->shared = (struct launcher_outcome){ .why = { "it ended with no result" } };
	if (!retarget(run->replay, job, &command, &slot->outcome, &arena)) {
		report(run, &slot->outcome);
		return;
	}
	slot->messages = memfd_create("messages", MFD_CLOEXEC);
	pid_t pid = slot->messages < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid == 0)
		become_job(run, slot, &command, parent);
	io_close(&ends[1]);
	if (pid > 0) {
		slot->pid = pid;
		run->ends[index].fd = ends[0];
		run->running++;
		return;
	}
	buf_printf(&slot->outcome.cause, "cannot start a process: %s", strerror(errno));
	io_close(&ends[0]);
	io_close(&slot->messages);
	report(run, &slot->outcome);
}

static void finish(struct command_run *run, size_t index)
{
	struct slot *slot = &run->slots[index];
	struct replay_outcome *outcome = &slot->outcome;
	const struct launcher_outcome *made = slot->shared;

	while (waitpid(slot->pid, NULL, 0) < 0 && errno == EINTR)
		;
	outcome->origin = made->origin;
	memcpy(outcome->entry, made->entry, sizeof(outcome->entry));
	if (made->origin) {
		outcome->end = REPLAY_SERVED;
	} else if (made->absent) {
		outcome->end = REPLAY_ABSENT;
	} else {
		buf_printf(&outcome->cause, "%s\n", made->why.text);
		lseek(slot->messages, 0, SEEK_SET);
		buf_read_fd(&outcome->cause, slot->messages, MESSAGES_MAX);
	}
	close(slot->messages);
	close(run->ends[index].fd);
	run->ends[index].fd = -1;
	slot->pid = 0;
	run->running--;
	report(run, outcome);
}

static void await_jobs(struct command_run *run)
{
	if (poll(run->ends, run->slot_count, REPLAY_TICK_US / 1000) <= 0) {
		report(run, NULL);
		return;
	}
	for (size_t i = 0; i < run->slot_count; i++)
		if (run->ends[i].revents)
			finish(run, i);
}

/* The longest first, so that no core is left with a long job at the end. */
static int compare_jobs(const void *left, const void *right)
{
	uint64_t a = ((const struct job *)left)->entry->command->micros,
		 b = ((const struct job *)right)->entry->command->micros;

	return (a < b) - (a > b);
}

/* A failure is stored only if the plain program fails too, which cannot be tried in an overlay. */
static void plan(struct command_run *run, struct buf *jobs)
{
	const struct replay *replay = run->replay;
	struct arch arch;

	for (size_t i = 0; i < replay->record->entry_count; i++) {
		const struct record_entry *entry = &replay->record->entries[i];
		if (!entry->command || entry->command->failed)
			continue;
		bool follows =
			replay->arch_count && retarget_command_current_arch(entry->command, &arch);
		for (size_t j = 0; j < (follows ? replay->arch_count : 1); j++) {
			struct job job = { entry, follows ? &replay->archs[j] : NULL };
			buf_append(jobs, &job, sizeof(job));
			run->progress.total++;
			run->progress.work_total += entry->command->micros + 1;
		}
	}
	if (jobs->len && !jobs->failed)
		qsort(jobs->data, run->progress.total, sizeof(struct job), compare_jobs);
}

/* As many as the daemon has workers, which goes by the cgroup's CPUs and memory. */
static int count_slots(struct command_run *run, struct why *why)
{
	SCOPED(buf) storage = { 0 };
	struct span reply, row;
	int r = rpc_command(&(struct command){ .name = "stats" }, &storage, &reply, why);

	if (r != 0)
		return r < 0 ? r : -EIO;
	run->slot_count = 1;
	for (struct reader rows = reader_of(reply); row_next(&rows, &row);)
		if (row_number(row, "workers") > run->slot_count)
			run->slot_count = row_number(row, "workers");
	if (run->slot_count > SLOTS_MAX)
		run->slot_count = SLOTS_MAX;
	return 0;
}

int replay_commands(struct replay *replay, struct why *why)
{
	struct command_run run = { .replay = replay };
	SCOPED(buf) jobs = { 0 };

	plan(&run, &jobs);
	int r = run.progress.total ? count_slots(&run, why) : 0;
	if (r < 0 || !run.progress.total)
		return r;
	size_t size = run.slot_count * sizeof(struct launcher_outcome);
	struct launcher_outcome *shared = jobs.failed ? MAP_FAILED
						      : mmap(NULL, size, PROT_READ | PROT_WRITE,
							     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return why_set(why, -ENOMEM, "out of memory");
	for (size_t i = 0; i < run.slot_count; i++) {
		run.slots[i].shared = &shared[i];
		run.ends[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	}
	for (size_t next = 0; run.running || (next < run.progress.total && !run.stopped);) {
		for (size_t i = 0; i < run.slot_count; i++)
			while (!run.slots[i].pid && next < run.progress.total && !run.stopped)
				start(&run, i, (const struct job *)jobs.data + next++);
		if (run.running)
			await_jobs(&run);
	}
	munmap(shared, size);
	return run.stopped ? why_set(why, -ECANCELED, "stopped") : 0;
}
