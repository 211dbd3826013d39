/* The seccomp filter under which a job runs: memory, threads, and the descriptors that it has. */
#ifndef CUBIND_DAEMON_WORKER_SANDBOX_H
#define CUBIND_DAEMON_WORKER_SANDBOX_H

#include <sched.h>
#include <signal.h>

/* The one kind of fork that it allows, whose parent is the fork server. */
#define SANDBOX_FORK_FLAGS (CLONE_PARENT | SIGCHLD)

/* Any other system call then raises SIGSYS. Returns 0 or -errno. */
int sandbox_enter(void);

#endif
