/* The loop's side of writing to the store: new variants at once, hits and counters in batches. */
#ifndef CUBIND_DAEMON_CACHE_WRITEBACK_H
#define CUBIND_DAEMON_CACHE_WRITEBACK_H

#include "daemon/cache/memcache.h"

#define WRITEBACK_BACKLOG_MAX ((size_t)256 << 20)

/* Set the first two members. */
struct writeback {
	struct memcache *memcache;
	struct workqueue *queue; /* the one that writes to the store */

	struct table hits_due; /* of struct store_hit */
	size_t backlog; /* bytes waiting to be written */
	unsigned ticks;
	unsigned flushes; /* under way */
};

/* Work on the write queue that may add or remove entries. */
struct store_work {
	struct work_item item;
	struct writeback *writeback;
	void (*work)(struct store_work *item); /* on the queue, once pending hits are saved */
	void (*done)(struct store_work *item); /* on the loop; frees the work item */
	struct buf hits_due;
	struct store_losses losses;
};

/* Set `work` and `done`, and zero the rest. What the work removes leaves the memcache too. */
void writeback_submit(struct writeback *writeback, struct store_work *item);

/* Stores a variant of that slot's; it is `saving` meanwhile. */
void writeback_put(struct writeback *writeback, struct slot *slot, struct variant *variant,
		   principal_id viewer);
/* Notes that the user was served the variant. */
void writeback_hit(struct writeback *writeback, struct slot *slot, struct variant *variant,
		   principal_id viewer);

void writeback_flush(struct writeback *writeback);
/* Has the store see to any damage that a lookup has met. */
void writeback_poll(struct writeback *writeback);
void writeback_tick(struct writeback *writeback);
void writeback_deinit(struct writeback *writeback);

#endif
