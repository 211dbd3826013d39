/* Stands between a caller and a child: signals go down, and the status comes back up. */
#ifndef CUBIND_CLIENT_PROGRAM_SUPERVISE_H
#define CUBIND_CLIENT_PROGRAM_SUPERVISE_H

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

/* As a shell has them. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL 128

struct supervisor {
	pid_t child;
	uint64_t terminated_us; /* when the first SIGTERM was passed on; or 0 */
	sigset_t awaited;
	sigset_t mask_before;
	struct sigaction child_action_before;
};

/* The signals that are passed on. */
void supervisor_signals(sigset_t *set);

/* As fork. The child dies with its parent, in which the signals stay blocked from here on. */
pid_t supervisor_fork(struct supervisor *supervisor);
/*
 * Returns the child's wait status. Or -1, once *released is set and a SIGCHLD has come; it may be
 * NULL.
 */
int supervisor_wait(struct supervisor *supervisor, const atomic_bool *released);
/* Puts the signals back as they were, for an exec. */
void supervisor_restore(const struct supervisor *supervisor);
/* The exit status to end with. After a signal, this process dies by the same one. */
int supervisor_mirror(int wait_status);

/* execvp. If that fails it says why, and returns a shell's status. */
int supervisor_become(const char *program, char *const *argv);

#endif
