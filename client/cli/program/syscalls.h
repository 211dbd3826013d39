/*
 * The system calls by which a process meets files: a seccomp filter that stops it at those alone,
 * and what each one means for the accesses.
 */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_SYSCALLS_H
#define CUBIND_CLIENT_CLI_PROGRAM_SYSCALLS_H

#include "client/cli/program/accesses.h"

#include <sys/stat.h>
#include <sys/types.h>

struct syscall {
	long number;
	uint64_t arguments[6];
	int64_t result;
};

/* One thread that is traced. */
struct tracee {
	pid_t pid;
	struct syscall call; /* the latest that it has entered */
	bool awaits_result;
	const struct access *last_link; /* that it asked about */
};

/* What holds for the whole tree of processes. */
struct trace_context {
	struct accesses *accesses;
	struct stat streams[2]; /* the program's standard output and error */
	bool directory_changed;
};

/* In the process to be traced. It lasts for all its descendants, and needs a tracer from then on.
 */
int syscalls_install_filter(void);

/* Of a thread that ptrace has stopped. Returns false if it has gone. */
bool syscall_read(pid_t pid, struct syscall *call);

/* Returns whether the result is wanted. */
bool syscall_entered(struct trace_context *context, struct tracee *tracee);
void syscall_returned(struct trace_context *context, const struct tracee *tracee);
/* After an exec: the kernel opens a script's interpreter, and the loader, by no system call. */
void syscall_executed(struct trace_context *context, const struct tracee *tracee);

#endif
