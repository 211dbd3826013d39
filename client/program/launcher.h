/*
 * Stands in for one run of a compiler that is a program: replays its entry, or runs it and makes
 * one.
 *
 * That is done in a child, while the process that the caller started only waits. So the real
 * program can still be run if the child fails, and a tracer can stay behind for processes that
 * outlive it.
 */
#ifndef CUBIND_CLIENT_PROGRAM_LAUNCHER_H
#define CUBIND_CLIENT_PROGRAM_LAUNCHER_H

#include "compiler/compiler.h"

/* `path` may be a name to find on PATH. Returns the exit status, unless it becomes the program. */
int launcher_run(const struct compiler *compiler, const char *path, char *const *argv);

#endif
