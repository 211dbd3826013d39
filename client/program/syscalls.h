/* What each system call of a traced process means for the accesses. */
#ifndef CUBIND_CLIENT_PROGRAM_SYSCALLS_H
#define CUBIND_CLIENT_PROGRAM_SYSCALLS_H

#include "client/program/tracee.h"

/* Returns whether the result is wanted. */
bool syscall_entered(struct trace_context *context, struct tracee *tracee);
void syscall_returned(struct trace_context *context, const struct tracee *tracee);
/* After an exec: the kernel opens a script's interpreter, and the loader, by no system call. */
void syscall_executed(struct trace_context *context, struct tracee *tracee);

#endif
