/*
 * A small library that is preloaded into a traced program, to spare it most of its stops, and to
 * show when it uses the clock. A program that does without is traced all the same, and more slowly.
 */
#ifndef CUBIND_CLIENT_TRACEE_HOOKS_H
#define CUBIND_CLIENT_TRACEE_HOOKS_H

#define TRACEE_LIBRARY "../lib/cubind/libcubind-tracee.so"

/* A tool asks about this path when it turns the time into a date, as for __DATE__. */
#define CLOCK_MARK "/proc/cubind-clock"

/* As readlinkat's directory, which an absolute path ignores, this gets it past the filter. */
#define UNTRACED_FD (-0x10000)
/* The tracer does not stop at a write to this descriptor. */
#define UNTRACED_WRITE_FD 1011

#endif
