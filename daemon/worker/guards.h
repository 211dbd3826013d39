/* Ends a job whose outcome could not be trusted, before the compiler can make a result of it. */
#ifndef CUBIND_DAEMON_WORKER_GUARDS_H
#define CUBIND_DAEMON_WORKER_GUARDS_H

#include "proto/message.h"

/* Makes a forbidden system call end the job. The compilers can install no handlers at all. */
void guards_own_signals(void);

/* Arms the rest, for a job whose socket is `fd`. A fork of a job calls it again. */
void guards_begin(int fd);
/* Ends the job if anything has been written to the standard streams. */
void guards_refuse_printing(void);

/* Safe in a signal handler, and with no memory left. */
_Noreturn void job_abort(enum failure failure, const char *text);

/* Names the libc call, and the path that it was given, which may be NULL. */
_Noreturn void job_abort_untraced(const char *call, const char *path);
/* Ends the job if `memory` is NULL. */
void *guards_granted(void *memory);

/* Exports `function` under libc's name, whatever prototype libc's headers give that. */
#define HOOK(name, function) \
	extern __typeof__(function) hook_##name __asm__(#name) __attribute__((alias(#function)))

#endif
