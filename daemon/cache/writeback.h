/* The loop's side of writing to the store: new variants at once, hits and counters in batches. */
#ifndef CUBIND_DAEMON_CACHE_WRITEBACK_H
#define CUBIND_DAEMON_CACHE_WRITEBACK_H

#include "daemon/cache/memcache.h"
#include "daemon/util/workqueue.h"

#define KEEPER_BACKLOG_MAX ((size_t)256 << 20)

/* Set the first two members. */
struct keeper {
	struct index *index;
	struct lane *lane; /* the one that writes to the store */

	struct table touches; /* of struct store_touch */
	size_t backlog; /* bytes waiting to be written */
	unsigned ticks;
	unsigned flushes; /* under way */
};

/* Work on the write lane that may add or remove entries. */
struct store_chore {
	struct chore chore;
	struct keeper *keeper;
	void (*work)(struct store_chore *chore); /* on the lane, after the hits so far are saved */
	void (*done)(struct store_chore *chore); /* on the loop; frees the chore */
	struct buf touches;
	struct store_losses losses;
};

/* Set `work` and `done`, and zero the rest. What the work removes leaves the index too. */
void keeper_submit(struct keeper *keeper, struct store_chore *chore);

/* Stores a variant of that slot's; it is `saving` meanwhile. */
void keeper_put(struct keeper *keeper, struct slot *slot, struct variant *variant, int64_t uid);
/* Notes that the user was served the variant. */
void keeper_touch(struct keeper *keeper, struct slot *slot, struct variant *variant, int64_t uid);

void keeper_flush(struct keeper *keeper);
/* Has the store see to any damage that a lookup has met. */
void keeper_poll(struct keeper *keeper);
void keeper_tick(struct keeper *keeper);
void keeper_deinit(struct keeper *keeper);

#endif
