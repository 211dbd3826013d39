/* cubinctl run. With nothing to do afterwards, it becomes its command. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/run_env.h"
#include "client/cli/record/write.h"
#include "client/cli/cmd/run_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL 128

struct run_args {
	char **command;
	const char *record;
	bool summary;
	bool fail_on_miss;
	bool on_any_miss;
};

static int become(char **command)
{
	execvp(command[0], command);
	int error = errno;
	cli_fail("cannot run %s: %s", command[0], strerror(error));
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* Job control is left alone: it stops and continues the whole process group. */
static void fill_passed_signals(sigset_t *set)
{
	static const int numbers[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2,
				       SIGALRM, SIGTERM, SIGURG,  SIGXCPU, SIGWINCH, SIGPWR };

	sigemptyset(set);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(set, numbers[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(set, number);
}

/* A terminal signals the whole group, except that a hang-up goes to the session's leader. */
static bool reached_child_too(const siginfo_t *info, pid_t child)
{
	return info->si_code == SI_KERNEL && getpgid(child) == getpgrp() &&
	       (info->si_signo == SIGINT || info->si_signo == SIGQUIT ||
		info->si_signo == SIGWINCH || (info->si_signo == SIGHUP && getsid(0) != getpid()));
}

static int await_child(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	/* As a container's first process, we inherit orphans, and reap those too. */
	for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) != child;)
		if (ended <= 0 && sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    !reached_child_too(&info, child))
			kill(child, info.si_signo);
	return status;
}

/* Returns a wait status. The signals stay blocked, so that what follows is finished. */
static int supervise(char **command)
{
	struct sigaction child_action;
	sigset_t signals, before;
	pid_t parent = getpid();

	fill_passed_signals(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, &before);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &child_action);

	pid_t child = fork();
	if (child < 0) {
		cli_fail("cannot run %s: %s", command[0], strerror(errno));
		return W_EXITCODE(STATUS_CANNOT_RUN, 0);
	}
	if (child > 0)
		return await_child(child, &signals);

	/* SIGKILL is the one signal that cannot be passed on. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigaction(SIGCHLD, &child_action, NULL);
	sigprocmask(SIG_SETMASK, &before, NULL);
	_exit(getppid() == parent ? become(command) : STATUS_CANNOT_RUN);
}

/* A shell tells a command that was interrupted from one that exited with 130. */
static int die_likewise(int number)
{
	sigset_t only;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	return STATUS_SIGNAL + number;
}

static int report(const struct run_args *run, struct summary *summary)
{
	if (summary_finish(summary) != CLI_DONE)
		return run->fail_on_miss ? CLI_FAILED : CLI_DONE;

	uint64_t compiled = summary->misses + summary->passed;
	if (run->summary || compiled || !summary->hits)
		summary_print(summary);
	if (!run->on_any_miss)
		compiled = summary->failing;
	else if (!compiled && !summary->hits)
		return cli_fail("--fail-on-miss=all: no compile was seen");
	if (run->fail_on_miss && compiled)
		return cli_fail("--fail-on-miss: %" PRIu64 " had to be compiled", compiled);
	return CLI_DONE;
}

static int run_and_report(const struct run_args *run)
{
	bool counting = run->summary || run->fail_on_miss;
	struct summary summary = { 0 };
	int own = CLI_DONE;

	if (counting && summary_begin(&summary) != CLI_DONE)
		return CLI_FAILED;
	if (run->record && record_begin(run->record) != CLI_DONE) {
		if (counting)
			summary_finish(&summary);
		return CLI_FAILED;
	}
	int status = supervise(run->command);
	/* A standard error that nobody reads any more must not take the status's place. */
	signal(SIGPIPE, SIG_IGN);
	if (run->record)
		own = record_finish(run->record);
	if (counting && report(run, &summary) != CLI_DONE)
		own = CLI_FAILED;
	if (WIFSIGNALED(status))
		return die_likewise(WTERMSIG(status));
	return WEXITSTATUS(status) ? WEXITSTATUS(status) : own;
}

static int run_command(int argc, char **argv)
{
	static const struct option options[] = {
		{ "summary", no_argument, NULL, 's' },
		{ "fail-on-miss", optional_argument, NULL, 'f' },
		{ "real-paths", no_argument, NULL, 'p' },
		{ "record", required_argument, NULL, 'r' },
		{ 0 },
	};
	struct run_args run = { 0 };
	bool real_paths = false;

	for (int option; (option = cli_option(argc, argv, "+", options)) != -1;) {
		run.summary |= option == 's';
		run.fail_on_miss |= option == 'f';
		if (option == 'f' && optarg && strcmp(optarg, "all") != 0)
			return cli_usage_error("--fail-on-miss takes all, or no value");
		run.on_any_miss |= option == 'f' && optarg;
		real_paths |= option == 'p';
		if (option == 'r')
			run.record = optarg;
	}
	if (optind == argc)
		return cli_usage_error("a command is missing");
	run.command = argv + optind;
	if (preload_set_environment(real_paths) != CLI_DONE)
		return CLI_FAILED;
	return run.summary || run.fail_on_miss || run.record ? run_and_report(&run)
							     : become(run.command);
}

const struct cli_command cli_run = {
	.name = "run",
	.usage = "[--summary] [--fail-on-miss[=all]] [--real-paths] [--record FILE] -- COMMAND...",
	.summary = "Run an unmodified program with its CUDA compiles cached",
	.help = "  --summary        print hits, misses, pass-throughs and the time saved\n"
		"  --fail-on-miss   exit with 1 if the command succeeds but NVRTC or nvJitLink "
		"ran;\n"
		"                   with =all, if any compiler ran, or none was asked for\n"
		"  --real-paths     let the compiler see real paths, which become part of the key\n"
		"  --record FILE    keep the requests, for `cubinctl prewarm`\n"
		"\n"
		"Child processes are covered. The exit status is the command's.\n"
		"CUBIND_LOG=stderr, or =FILE, logs each compile; CUBIND_DISABLE=1 turns the cache "
		"off.\n",
	.run = run_command,
};
