/*
 * A prefix is a worker that stays paused after a source's leading text, with the trace of what it
 * has read. Here are those that are kept.
 */
#ifndef CUBIND_DAEMON_PREFIX_PREFIX_H
#define CUBIND_DAEMON_PREFIX_PREFIX_H

#include "daemon/pool/forkserver.h"
#include "daemon/prefix/hints.h"
#include "daemon/trace/file_proxy.h"

/* Of one digest, for clients whose headers differ. */
#define PREFIX_VARIANTS_MAX 4

/* A client must have both, so that the worker holds no file that the client has not. */
enum prefix_trace {
	PREFIX_USED,
	PREFIX_UNUSED,
	PREFIX_TRACES
};

struct prefix {
	struct prefixes *prefixes;
	unsigned refs; /* one is the channel's */
	struct list link; /* empty once it is dropped */
	struct channel channel;
	struct worker worker;
	bool offered; /* to jobs */
	uint64_t used_ms;
	uint64_t memory; /* 0 until the worker has said */

	uint8_t digest[DIGEST_SIZE]; /* its stage's */
	size_t bytes_traced;
	struct buf encoded[PREFIX_TRACES];
	struct trace traces[PREFIX_TRACES];
};

/* Set the first three members, and initialise the list. */
struct prefixes {
	uv_loop_t *loop;
	const struct config *config;
	struct counters *counters;

	struct list all; /* the longest unused first */
	struct hints hints;
};

/* Drops those that have expired. The rest go with their fork servers. */
void prefixes_tick(struct prefixes *prefixes);

/*
 * Has a job's paused worker fork one, and returns it with a reference. NULL if that cannot be, or
 * there is an equal one.
 */
struct prefix *prefix_new(struct prefixes *prefixes, const uint8_t digest[DIGEST_SIZE],
			  const struct file_proxy *proxy, const struct worker *paused,
			  struct channel *channel);
void prefix_offer(struct prefix *prefix);
void prefix_touch(struct prefix *prefix);
/* Ends its worker. Harmless if that has been done. */
void prefix_drop(struct prefix *prefix);
void prefix_unref(struct prefix *prefix);

#endif
