/*
 * Runs the real program with the caller's rights, under ptrace. A seccomp filter keeps it from
 * stopping at calls that have nothing to do with files. Unlike seccomp's notifications, that also
 * works under gVisor; unlike preloaded hooks, it sees the loader and static programs.
 */
#ifndef CUBIND_CLIENT_PROGRAM_TRACER_H
#define CUBIND_CLIENT_PROGRAM_TRACER_H

#include "client/program/syscalls.h"
#include "client/program/supervise.h"

/* Set the first two members of the context. The entry's lease is kept alive while it runs. */
struct tracer {
	struct trace_context context;
	struct table tracees; /* by pid */
	pid_t program;
	int library_fd; /* by which its processes preload client/tracee/ */
	struct supervisor signals; /* as they were before the first run */
	bool filtered;
	bool ended; /* what its processes do from now on is not noted */
	bool plain; /* set it to run the program again, with no tracing */
};

/*
 * Returns its wait status, or -errno if it could not be started. Where tracing is refused, it just
 * runs. Signals from our parent are passed on to it.
 */
int tracer_run(struct tracer *tracer);

/* Whether the program has left processes behind. They cannot run without their tracer. */
bool tracer_is_needed(struct tracer *tracer);
/* Closes our descriptors, whose other ends may be awaited, and returns once all have ended. */
void tracer_finish(struct tracer *tracer);

#endif
