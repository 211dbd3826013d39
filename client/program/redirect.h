/*
 * Makes processes see an overlay, by changing the paths of their system calls under ptrace. So a
 * compiler finds a directory that is gone under its old name, which may reach the output, and
 * writes only to the scratch directory. A mount would do that too, but `docker build` allows none.
 *
 * A process has one tracer. So the launcher is followed by its parent, in redirect_run, and the
 * compiler by the launcher's own tracer, which calls the last two functions. Both then see the
 * same files, and the launcher makes its entry as it always does.
 */
#ifndef CUBIND_CLIENT_PROGRAM_REDIRECT_H
#define CUBIND_CLIENT_PROGRAM_REDIRECT_H

#include "proto/util/why.h"

#include <stdbool.h>
#include <sys/types.h>

/*
 * Calls `run` in a child, which calls redirect_begin once it is ready to see the overlay. Returns
 * its wait status once all of its descendants have ended too; or -errno. A signal that would end
 * this process ends the child instead.
 */
int redirect_run(const char *scratch, void (*run)(void *context), void *context, struct why *why);
/* Returns 0 or -errno. */
int redirect_begin(struct why *why);

/* The scratch directory; or NULL if this process is not redirected. */
const char *redirect_scratch(void);

/* These take the wait status of a stopped thread. Whether no other filter asked for that stop. */
bool redirect_owns_stop(pid_t pid, int status);
/* Call it last at each stop. Returns whether the thread has to stop at its call's exit too. */
bool redirect_stop(pid_t pid, int status);

#endif
