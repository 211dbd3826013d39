#include "client/program/supervise.h"

#include "proto/util/bytes.h"
#include "proto/util/clock.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Job control is left alone: it stops and continues the whole process group. */
void supervisor_signals(sigset_t *set)
{
	static const int numbers[] = { SIGHUP,	SIGINT,	 SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2,
				       SIGALRM, SIGTERM, SIGURG,  SIGXCPU, SIGWINCH, SIGPWR };

	sigemptyset(set);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(set, numbers[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(set, number);
}

void supervisor_restore(const struct supervisor *supervisor)
{
	sigaction(SIGCHLD, &supervisor->child_action_before, NULL);
	sigprocmask(SIG_SETMASK, &supervisor->mask_before, NULL);
}

pid_t supervisor_fork(struct supervisor *supervisor)
{
	pid_t parent = getpid();

	supervisor->terminated_us = 0;
	supervisor_signals(&supervisor->awaited);
	sigaddset(&supervisor->awaited, SIGCHLD);
	sigprocmask(SIG_BLOCK, &supervisor->awaited, &supervisor->mask_before);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL },
		  &supervisor->child_action_before);

	supervisor->child = fork();
	if (supervisor->child != 0)
		return supervisor->child;
	/* SIGKILL is the one signal that cannot be passed on. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(STATUS_CANNOT_RUN);
	supervisor_restore(supervisor);
	return 0;
}

/* A terminal signals the whole group, except that a hang-up goes to the session's leader. */
static bool reached_child_too(const siginfo_t *info, pid_t child)
{
	return info->si_code == SI_KERNEL && getpgid(child) == getpgrp() &&
	       (info->si_signo == SIGINT || info->si_signo == SIGQUIT ||
		info->si_signo == SIGWINCH || (info->si_signo == SIGHUP && getsid(0) != getpid()));
}

int supervisor_wait(struct supervisor *supervisor, const atomic_bool *released)
{
	pid_t child = supervisor->child;
	siginfo_t info;
	int status;

	/* As a container's first process, we inherit orphans, and reap those too. */
	for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) != child;) {
		if (released && *released)
			return -1;
		if (ended > 0 || sigwaitinfo(&supervisor->awaited, &info) <= 0)
			continue;
		if (info.si_signo == SIGTERM && !supervisor->terminated_us)
			supervisor->terminated_us = monotonic_us();
		if (info.si_signo != SIGCHLD && !reached_child_too(&info, child))
			kill(child, info.si_signo);
	}
	return status;
}

/* A shell tells a command that was interrupted from one that exited with 130. */
int supervisor_mirror(int wait_status)
{
	int number = WTERMSIG(wait_status);
	sigset_t only;

	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(number, SIG_DFL);
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	return STATUS_SIGNAL + number;
}

int supervisor_become(const char *program, char *const *argv)
{
	execvp(program, argv);
	int error = errno;
	char *name = strdup(program);
	for (char *at = name; at && *at; at++)
		*at = iscntrl((unsigned char)*at) ? '?' : *at;
	fprintf(stderr, "cubinctl: cannot run %s: %s\n", name ? name : "it", strerror(error));
	free(name);
	return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}
