#include "client/program/tracer.h"

#include "client/program/redirect.h"
#include "client/tracee/hooks.h"
#include "client/util/process.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPTIONS                                                                                   \
	(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)
#define SYSCALL_STOP (SIGTRAP | 0x80)

static volatile sig_atomic_t signal_target, signalled, tick_is_due;

/* With no target the compile is done, and its status is not to be lost. */
static void pass_on(int number)
{
	signalled |= number != SIGWINCH && number != SIGURG;
	if (signal_target)
		kill(signal_target, number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	(void)context;
	if (number == SIGALRM && info->si_code == SI_KERNEL)
		tick_is_due = 1;
	else if (info->si_code == SI_USER && info->si_pid == getppid())
		pass_on(number);
	errno = saved;
}

/* ---- Starting ---- */

/* What goes to /dev/null could not be told from what the tools themselves send there. */
static int stand_in_for_stream(int fd, struct stat *st)
{
	struct stat null;

	if (fstat(fd, st) == 0 &&
	    (stat("/dev/null", &null) < 0 || !S_ISCHR(st->st_mode) || st->st_rdev != null.st_rdev))
		return fd;
	int sink = memfd_create("discarded", MFD_CLOEXEC);
	return sink >= 0 && fstat(sink, st) == 0 ? sink : fd;
}

/* Our own descriptor gives the library a name with no space in it, and one that is not traced. */
static const char *preloads(struct tracer *tracer)
{
	const char *home = process_home(), *others = process_variable("LD_PRELOAD");
	char path[PATH_MAX];

	if (!home || path_join(path, home, TRACEE_LIBRARY) < 0 || access(path, X_OK) < 0 ||
	    (tracer->library_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
		return NULL;
	return arena_printf(&tracer->context.entry->arena, "%s%s/proc/%d/fd/%d",
			    others ? others : "", others ? ":" : "", getpid(), tracer->library_fd);
}

/* The tracer says with one byte whether it has attached. */
static void become_program(const struct invocation *call, const struct supervisor *signals, int go,
			   const int streams[2], const char *preload)
{
	char traced;

	if (read(go, &traced, 1) != 1)
		_exit(STATUS_CANNOT_RUN);
	for (int i = 0; i < 2; i++)
		if (streams[i] != STDOUT_FILENO + i)
			dup2(streams[i], STDOUT_FILENO + i);
	supervisor_restore(signals);
	if (traced && filter_install() == 0 && preload)
		setenv("LD_PRELOAD", preload, 1);
	/* ccache then only runs the compiler, and writes no files of its own. */
	if (traced)
		setenv("CCACHE_DISABLE", "1", 1);
	_exit(supervisor_become(call->path, call->argv));
}

static bool attach(struct tracer *tracer)
{
	struct entry *entry = tracer->context.entry;
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return entry_refuse(entry, BYPASS_TRACING, "/proc is not this process's own");
	return ptrace(PTRACE_SEIZE, tracer->program, NULL, (long)OPTIONS) == 0 ||
	       entry_refuse(entry, BYPASS_TRACING, "ptrace is refused: %s", strerror(errno));
}

/* A signal that the caller ignores stays ignored, so that a second run inherits that too. */
static void handle_signals(void)
{
	struct sigaction before, action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
	sigset_t passed;

	supervisor_signals(&passed);
	for (int number = 1; number <= SIGRTMAX; number++)
		if (sigismember(&passed, number) > 0 && sigaction(number, NULL, &before) == 0 &&
		    (before.sa_handler != SIG_IGN || number == SIGALRM))
			sigaction(number, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &passed, NULL);
}

/* Returns 0 or -errno. */
static int start(struct tracer *tracer)
{
	static const struct timeval period = { 0, HEARTBEAT_MS * 1000L };
	struct supervisor signals;
	const char *preload = tracer->plain ? NULL : preloads(tracer);
	int go[2], streams[2] = { STDOUT_FILENO, STDERR_FILENO };

	for (int i = 0; i < 2 && !tracer->plain; i++)
		streams[i] = stand_in_for_stream(STDOUT_FILENO + i, &tracer->context.streams[i]);
	if (pipe2(go, O_CLOEXEC) < 0)
		return -errno;
	tracer->program = supervisor_fork(&signals);
	if (tracer->program == 0) {
		close(go[1]);
		become_program(tracer->context.accesses->call,
			       tracer->plain ? &tracer->signals : &signals, go[0], streams,
			       preload);
	}
	int r = tracer->program < 0 ? -errno : 0;
	if (!tracer->plain)
		tracer->signals = signals;
	if (r == 0 && write(go[1], !tracer->plain && attach(tracer) ? "\1" : "", 1) == 1) {
		signal_target = tracer->program;
		handle_signals();
		setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	}
	close(go[0]);
	close(go[1]);
	return r;
}

/* ---- Following ---- */

static struct tracee *tracee_of(struct tracer *tracer, pid_t pid)
{
	struct arena *arena = &tracer->context.entry->arena;
	struct tracee *tracee = table_get(&tracer->tracees, span_of(&pid, sizeof(pid)));

	if (tracee || !(tracee = arena_array(arena, 1, sizeof(*tracee))))
		return tracee;
	pid_t creator = tracee_creator(pid);
	const struct tracee *parent = table_get(&tracer->tracees, span_of(&creator, sizeof(pid)));
	if (parent)
		*tracee = (struct tracee){ .traits = parent->traits,
					   .is_wrapper = parent->is_wrapper };
	tracee->pid = pid;
	table_put(&tracer->tracees, arena, span_of(&pid, sizeof(pid)), tracee);
	return tracee;
}

static bool leaves_result_sound(int number)
{
	return number == SIGCHLD || number == SIGWINCH || number == SIGURG || number == SIGCONT ||
	       number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* Tools catch their own crashes, and report them with an ordinary status. */
static void note_signal(struct tracer *tracer, int number, bool from_outside)
{
	if (tracer->context.accesses->hindered)
		return;
	tracer->context.accesses->cannot_be_repeated |= from_outside;
	entry_refuse(tracer->context.entry, BYPASS_WORKER_FAILED,
		     "one of its processes got signal %d (%s)", number, strsignal(number));
}

/* A run that somebody has cut short is not repeated. */
static bool is_from_outside(pid_t pid)
{
	siginfo_t info;

	return ptrace(PTRACE_GETSIGINFO, pid, NULL, &info) < 0 || info.si_code == SI_USER ||
	       (info.si_code == SI_KERNEL && info.si_signo != SIGSEGV);
}

static void note_stop(struct tracer *tracer, struct tracee *tracee, int status)
{
	struct trace_context *context = &tracer->context;
	struct syscall left;

	if (status >> 16 == PTRACE_EVENT_SECCOMP) {
		tracer->filtered = true;
		tracee->awaits_result = tracee_read_call(tracee->pid, &tracee->call) &&
					syscall_entered(context, tracee);
	} else if (status >> 16 == PTRACE_EVENT_EXEC && tracer->filtered) {
		syscall_executed(context, tracee);
	} else if (WSTOPSIG(status) == SYSCALL_STOP && tracee->awaits_result &&
		   tracee_read_call(tracee->pid, &left)) {
		/* gVisor, like Linux before 4.8, stops at the call's entry once more. */
		if (left.result == -ENOSYS && left.number == tracee->call.number)
			return;
		tracee->call.result = left.result;
		tracee->awaits_result = false;
		if (left.number == tracee->call.number)
			syscall_returned(context, tracee);
	}
}

/* A hindered program might hang, or do harm without its rights. */
static bool must_start_over(const struct tracer *tracer)
{
	const struct accesses *accesses = tracer->context.accesses;

	return accesses->hindered && accesses_allow_second_run(accesses);
}

static void kill_all(const struct tracer *tracer)
{
	size_t cursor = 0;

	for (const struct tracee *tracee; (tracee = table_next(&tracer->tracees, &cursor));)
		kill(tracee->pid, SIGKILL);
}

static void resume(struct tracer *tracer, pid_t pid, int status)
{
	struct tracee *tracee = tracer->ended ? NULL : tracee_of(tracer, pid);
	int event = status >> 16;
	long number = WSTOPSIG(status);

	if (event == PTRACE_EVENT_STOP && number != SIGTRAP) {
		ptrace(PTRACE_LISTEN, pid, NULL, NULL);
		return;
	}
	if (event || number == SYSCALL_STOP)
		number = 0;
	if (number && !leaves_result_sound((int)number))
		note_signal(tracer, (int)number, is_from_outside(pid));
	else if (!number && tracee && !redirect_owns_stop(pid, status))
		note_stop(tracer, tracee, status);
	if (tracee && must_start_over(tracer))
		kill_all(tracer);
	bool to_exit = redirect_stop(pid, status) || (tracee && tracee->awaits_result);
	ptrace(to_exit ? PTRACE_SYSCALL : PTRACE_CONT, pid, NULL, number);
}

/* Returns as waitpid. */
static pid_t follow(struct tracer *tracer, int *status, int flags)
{
	pid_t pid = waitpid(-1, status, __WALL | flags);

	if (pid > 0 && WIFSTOPPED(*status))
		resume(tracer, pid, *status);
	else if (pid > 0)
		table_remove(&tracer->tracees, span_of(&pid, sizeof(pid)));
	if (pid > 0 && WIFSIGNALED(*status))
		note_signal(tracer, WTERMSIG(*status), WTERMSIG(*status) == SIGKILL);
	return pid;
}

int tracer_run(struct tracer *tracer)
{
	int status = start(tracer);

	for (pid_t pid = 0; status >= 0 && (pid != tracer->program || WIFSTOPPED(status));) {
		if (tick_is_due) {
			tick_is_due = 0;
			rpc_maker_beat(&tracer->context.entry->maker);
		}
		pid = follow(tracer, &status, 0);
	}
	if (tracer->program <= 0)
		return status;
	signal_target = 0;
	while (!tracer->plain && must_start_over(tracer) &&
	       (follow(tracer, &(int){ 0 }, 0) > 0 || errno == EINTR))
		;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	tracer->context.accesses->cannot_be_repeated |= signalled;
	tracer->ended = true;
	if (!tracer->filtered)
		entry_refuse(tracer->context.entry, BYPASS_TRACING, "a seccomp filter is refused");
	if (tracer_is_needed(tracer))
		entry_refuse(tracer->context.entry, BYPASS_TRACING, "it leaves a process running");
	tracer->tracees = (struct table){ 0 };
	return status;
}

bool tracer_is_needed(struct tracer *tracer)
{
	int status;
	pid_t pid;

	while ((pid = follow(tracer, &status, WNOHANG)) > 0 && !WIFSTOPPED(status))
		;
	return pid >= 0;
}

void tracer_finish(struct tracer *tracer)
{
	int status;

	for (int fd = 0; fd < FD_SETSIZE; fd++)
		if (fd <= STDERR_FILENO || fd != tracer->library_fd)
			close(fd);
	while (follow(tracer, &status, 0) > 0 || errno == EINTR)
		;
}
