/*
 * A prefix is the leading directives of a source, precompiled, with the trace of what they read.
 * Here are those that are kept, and the marks that say which are worth making.
 */
#ifndef CUBIND_DAEMON_PCH_PREFIX_H
#define CUBIND_DAEMON_PCH_PREFIX_H

#include "daemon/pool/forkserver.h"
#include "daemon/util/workqueue.h"
#include "daemon/trace/file_proxy.h"

/* A prefix that reads less than this is not worth its memory. */
#define PREFIX_COSTLY_BYTES ((size_t)256 << 10)
/* Of one text and options, for clients whose headers differ. */
#define PREFIX_VARIANTS_MAX 4

struct prefix {
	struct prefixes *prefixes;
	unsigned refs;
	struct list link;
	struct work_item disposal;
	uint64_t used_ms;

	uint8_t digest[DIGEST_SIZE]; /* its cut's */
	struct buf hoistable; /* the typedefs that it was probed for, from typedefs_put_names */
	uint64_t server_id; /* of the workers that can use it */
	int image; /* sealed */
	size_t image_size;
	struct buf trace_bytes;
	struct trace trace;
	uint64_t *sizes; /* of each step's contents */
};

enum mark {
	MARK_NONE,
	MARK_SEEN, /* a costly compile began with it */
	MARK_WANTED, /* one that began from a shorter prefix was costly all the same */
	MARK_REFUSED, /* it cannot be made, or is not worth it */
};

/* Set the first five members, and initialise the list. */
struct prefixes {
	uv_loop_t *loop;
	const struct config *config;
	struct counters *counters;
	struct forkservers *forkservers;
	struct workqueue *disposal_queue;

	bool closed;
	struct list ready; /* the longest unused first */
	struct builder *builder; /* one at a time; or NULL */
	/* A mark pushes out whichever had its place, which at worst delays a prefix. */
	struct placed_mark {
		uint64_t name;
		uint64_t until_ms;
		enum mark mark;
	} marks[1024];
};

bool prefixes_enabled(const struct prefixes *prefixes);
/* Lets go of those that have expired, or whose fork server has gone. */
void prefixes_tick(struct prefixes *prefixes);
void prefixes_close(struct prefixes *prefixes);

enum mark mark_get(const struct prefixes *prefixes, uint64_t name);
void mark_set(struct prefixes *prefixes, uint64_t name, enum mark mark);

/* With an empty image that cannot grow past the cap. NULL if that cannot be had. */
struct prefix *prefix_new(struct prefixes *prefixes, const uint8_t digest[DIGEST_SIZE]);
/* Cuts the image to its size, and seals it. Returns 0 or -errno. */
int prefix_seal(struct prefix *prefix, size_t size);
/* Makes it available, under a reference of its own. Others go to make room. */
void prefix_keep(struct prefix *prefix);
void prefix_touch(struct prefix *prefix);
/* Accepts NULL. */
void prefix_unref(struct prefix *prefix);

/* Adds to an order the tags that have a worker make the prefix or, once it is sealed, use it. */
void prefix_put_order(const struct prefix *prefix, struct buf *order);

#endif
