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
#include "proto/trace.h"

/* `path` may be a name to find on PATH. Returns the exit status, unless it becomes the program. */
int launcher_run(const struct compiler *compiler, const char *path, char *const *argv);

struct launcher_outcome {
	enum origin origin; /* 0 unless the cache has the entry now */
	uint8_t entry[2 * DIGEST_SIZE]; /* its key and id */
	bool absent; /* with COMPILE_LOOKUP_ONLY */
	struct why why; /* otherwise */
};

/*
 * Only sees to it that the cache has the entry: what cannot be cached is not run, and messages are
 * printed only if it is run or has failed. Call it in a process that is redirected. `flags` are
 * enum compile_flag.
 */
void launcher_prewarm(struct launcher_outcome *out, const struct compiler *compiler,
		      const char *path, char *const *argv, unsigned flags);

#endif
