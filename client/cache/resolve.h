/*
 * From a call with the caller's own paths and name to the entry that answers it. That may take
 * several canonical requests: docs/key.md says when paths and names have to be real.
 */
#ifndef CUBIND_CLIENT_CACHE_RESOLVE_H
#define CUBIND_CLIENT_CACHE_RESOLVE_H

#include "client/rpc/rpc.h"

struct cache_call {
	const struct request *request; /* with real paths; `compiler` and `cwd` are not read */
	const struct compiler_build *build;
	bool real_paths; /* CUBIND_REAL_PATHS in the environment does the same */
	bool clean_text; /* convert the encodings of headers on disk */
	bool temporary_name; /* client/fs/naming.h; cache_run works this out */
	unsigned flags; /* enum compile_flag */
	const atomic_bool *cancel; /* may be NULL */
};

/* Why the cache cannot serve a call. */
struct refusal {
	enum bypass bypass;
	/*
	 * Nonzero if the request itself is at fault: FAILURE_CRASHED, _TIMED_OUT, _MEMORY, _LIMIT
	 * or _INVALID. Compiling it in this process could then end the process.
	 */
	enum failure failure;
	struct why why;
};

struct resolution {
	const struct cache_call *call;
	struct file_view *files; /* maps its paths with `paths` */
	unsigned flags; /* enum compile_flag */
	const char *cwd; /* the caller's, if that is not this process */

	/* Of the request that was answered. They lie in the arena of its `served`. */
	struct request canonical;
	struct paths paths;
	bool uses_clock; /* that is why it is uncacheable */
};

/* Returns as rpc_compile does, with the caller's paths and name back in the logs. */
int resolve(struct resolution *resolution, struct rpc_reply *served, struct why *why);

#endif
