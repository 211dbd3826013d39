/* cubind-worker: the fork server. proto/worker.h describes how it is driven. */
#include "daemon/worker/child.h"
#include "proto/worker.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/prefault.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/self_test.h"
#include "daemon/worker/staging.h"
#include "proto/fdpass.h"
#include "proto/stream.h"
#include "proto/util/table.h"
#include "proto/util/units.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct child {
	uint64_t job;
	pid_t pid;
};

static struct table children; /* by pid */

static void report(struct control message)
{
	if (send(CONTROL_FD, &message, sizeof(message), MSG_NOSIGNAL) < 0)
		_exit(EXIT_FAILURE);
}

static int prepare(struct worker_setup *setup, const struct compiler *compiler, const char *library,
		   const char *id, struct why *why)
{
	struct compiler_build build;
	int r = compiler_identify(&build, compiler, library, why);

	/* Checked before loading, so that no other code runs, and after, in case of a swap. */
	if (r == 0 && strcmp(build.id, id) == 0)
		r = compiler_load(&setup->compiler, &build, why);
	if (r < 0)
		return r;
	if (strcmp(build.id, id) != 0 || !compiler_is_mapped(&build, true))
		return why_set(why, -ELIBBAD, "%s is not the build of %s that the client has",
			       library, compiler->title);

	return compiler->warm_up ? compiler->warm_up(&setup->compiler, why) : 0;
}

static void report_lost(uint64_t job)
{
	report((struct control){ .op = CONTROL_EXITED, .status = SIGKILL, .job = job });
}

static void add_child(uint64_t job, pid_t pid)
{
	struct child *child = malloc(sizeof(*child));

	if (child)
		*child = (struct child){ job, pid };
	if (child && table_add(&children, span_of(&child->pid, sizeof(pid)), child) == 0)
		return;
	kill(pid, SIGKILL);
	report_lost(job);
	free(child);
}

static void start_child(const struct worker_setup *setup, const struct control *order, int fd,
			int signal_fd)
{
	pid_t parent = (pid_t)syscall(SYS_getpid);
	pid_t pid = fd >= 0 || order->op == CONTROL_SELF_TEST ? fork() : -1;
	sigset_t none;

	if (pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
			_exit(EXIT_FAILURE);
		close(CONTROL_FD);
		close(signal_fd);
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		if (order->op == CONTROL_SELF_TEST)
			self_test_run(&setup->compiler);
		child_run(setup, fd, order->op == CONTROL_SPARE);
	}
	if (pid < 0) {
		SCOPED(buf) refusal = { 0 };
		message_put_failure(&refusal, FAILURE_BUSY, "the daemon could not start a worker");
		stream_send(&(struct stream){ .fd = fd }, &refusal);
		report_lost(order->job);
	} else {
		add_child(order->job, pid);
	}
	close(fd);
}

/* The pid is a job's own word, so it must be that of a child which is not yet known. */
static void adopt(uint64_t job, pid_t pid)
{
	siginfo_t ignored;

	if (pid > 0 && !table_get(&children, span_of(&pid, sizeof(pid))) &&
	    waitid(P_PID, (id_t)pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0)
		add_child(job, pid);
	else
		report_lost(job);
}

static bool take_order(const struct worker_setup *setup, int signal_fd)
{
	struct control order;
	int fd;

	if (fdpass_receive(CONTROL_FD, &order, sizeof(order), &fd) != sizeof(order))
		return false;
	if (order.op == CONTROL_ADOPT)
		adopt(order.job, order.status);
	else if (order.op != CONTROL_KILL)
		start_child(setup, &order, fd, signal_fd);

	/* Only the parent can do this safely: the pid is not reused until it is reaped. */
	size_t cursor = 0;
	for (const struct child *child; (child = table_next(&children, &cursor));)
		if (order.op == CONTROL_KILL && child->job == order.job)
			kill(child->pid, SIGKILL);
	return true;
}

static void reap_children(int signal_fd)
{
	struct signalfd_siginfo ignored;
	struct rusage usage;
	int status;

	while (read(signal_fd, &ignored, sizeof(ignored)) > 0)
		;
	for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
		struct child *child = table_remove(&children, span_of(&pid, sizeof(pid)));
		if (!child)
			continue;
		report((struct control){ .op = CONTROL_EXITED,
					 .status = status,
					 .job = child->job,
					 .peak_memory = (uint64_t)usage.ru_maxrss * 1024 });
		free(child);
	}
}

static int serve(const struct worker_setup *setup)
{
	sigset_t exits;

	sigemptyset(&exits);
	sigaddset(&exits, SIGCHLD);
	sigprocmask(SIG_BLOCK, &exits, NULL);
	struct pollfd events[] = { { CONTROL_FD, POLLIN, 0 },
				   { signalfd(-1, &exits, SFD_NONBLOCK), POLLIN, 0 } };
	if (events[1].fd < 0)
		return EXIT_FAILURE;

	report((struct control){ .op = CONTROL_READY });
	while (poll(events, COUNT_OF(events), -1) >= 0 || errno == EINTR) {
		if (events[1].revents)
			reap_children(events[1].fd);
		if (events[0].revents && !take_order(setup, events[1].fd))
			break;
	}
	/* Its children die with it. */
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct worker_setup setup = { 0 };
	struct why why;

	staging_init();
	if (argc == 2 && strcmp(argv[1], "check-sandbox") == 0)
		_exit(sandbox_enter() < 0 ? WORKER_NO_SANDBOX : EXIT_SUCCESS);
	if (argc != 6 || !compiler_named(argv[1]) || !parse_count(argv[4], &setup.memory_limit)) {
		fputs("cubind-worker is started by cubind, not by hand\n", stderr);
		return 2;
	}
	setup.sandbox = strcmp(argv[5], "no-sandbox") != 0;

	prctl(PR_SET_NAME, "cubind-worker"); /* it was run by a descriptor's number */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	guards_own_signals();
	/* Further arenas would read /proc and /sys, and count 64 MiB each against the limit. */
	mallopt(M_ARENA_MAX, 1);
	/* A job's memory goes when it exits, so giving any back before then only costs faults. */
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TOP_PAD, 4 << 20);
	tzset();

	if (prepare(&setup, compiler_named(argv[1]), argv[2], argv[3], &why) < 0) {
		struct control broken = { .op = CONTROL_BROKEN };
		snprintf(broken.text, sizeof(broken.text), "%.1000s", why.text);
		report(broken);
		_exit(EXIT_FAILURE);
	}
	prefault_note();
	_exit(serve(&setup));
}
