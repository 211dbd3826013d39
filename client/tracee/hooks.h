/*
 * A small library that is preloaded into a traced program, to spare it most of its stops. The trace
 * does not rest on it: a program that does without is traced all the same, and more slowly.
 */
#ifndef CUBIND_CLIENT_TRACEE_HOOKS_H
#define CUBIND_CLIENT_TRACEE_HOOKS_H

#define TRACEE_LIBRARY "../lib/cubind/libcubind-tracee.so"

/* As readlinkat's directory, which an absolute path ignores, this gets it past the filter. */
#define UNTRACED_FD (-0x10000)

#endif
