/*
 * The keys in use, in memory, so that a repeated hit touches neither a disk nor another thread.
 *
 * A slot gathers all that concerns one key: its variants, from whichever source, and the queries
 * and jobs that are on it. Whenever something in it changes, its waiters are woken to look again.
 */
#ifndef CUBIND_DAEMON_CACHE_MEMCACHE_H
#define CUBIND_DAEMON_CACHE_MEMCACHE_H

#include "daemon/util/config.h"
#include "daemon/util/workqueue.h"
#include "daemon/cache/bundles.h"
#include "daemon/store/store.h"
#include "proto/util/table.h"

enum slot_reading {
	SLOT_READING_STORE,
	SLOT_READING_BUNDLES,
	SLOT_READ,
};

struct slot {
	uint8_t key[DIGEST_SIZE];
	struct memcache *memcache;
	struct variants variants; /* the latest added or hit first */
	uint64_t serial; /* of the latest added */
	struct list waiters;
	struct list jobs;
	struct list leases;
	enum slot_reading reading;
	struct passed_over passed_over;

	enum {
		REMOTE_UNASKED,
		REMOTE_ASKING, /* the tier holds a reference meanwhile */
		REMOTE_CLEARED, /* it has nothing more: compile */
	} remote;
	struct fetch *fetch; /* from the first tier_fetch until the first offer; or NULL */
	struct tier *tier; /* with a fetch, as is the link */
	struct list in_tier;
	void (*released)(struct slot *slot); /* called with a fetch, when the last reference goes */

	unsigned refs; /* a slot with none may be dropped */
	struct list unused; /* in the index's list, while it has none */
	uint64_t used_ms;
	size_t memory;
};

/* Initialise both links. */
struct waiter {
	struct list in_slot;
	struct list in_woken;
	bool is_ahead; /* nobody is waiting for it yet */
};

/* Set the first seven members, and call memcache_init. */
struct memcache {
	uv_loop_t *loop;
	const struct config *config;
	struct store *store;
	struct bundles *bundles;
	struct workqueue *read_queue;
	struct workqueue *bundle_queue; /* apart, as bundles often lie on a network */
	const struct keyring *keyring;

	struct list woken; /* waiters, for their owner to take before the loop next waits */
	struct table slots;
	struct list unused; /* the longest unused first */
	size_t memory;
	bool needs_trim;
};

void memcache_init(struct memcache *memcache);
void memcache_deinit(struct memcache *memcache);
/* Lets go of slots that have not been used for a while. */
void memcache_tick(struct memcache *memcache, bool idle);

/* Returns a reference. A new slot is still reading. */
struct slot *memcache_get(struct memcache *memcache, const uint8_t key[DIGEST_SIZE]);
/* The slot if there is one, with no reference; or NULL. */
struct slot *memcache_peek(const struct memcache *memcache, const uint8_t key[DIGEST_SIZE]);
void memcache_forget(struct memcache *memcache, const struct store_losses *losses);
/* After the keys or the bundles have changed. */
void memcache_review(struct memcache *memcache);

struct slot *slot_ref(struct slot *slot);
void slot_unref(struct slot *slot);

/* Takes a reference of its own. Returns false if the slot has it already, or it is not to be
 * served. */
bool slot_add(struct slot *slot, struct variant *variant);
void slot_promote(struct slot *slot, const struct variant *variant);
/* Reads the result from the store. The variant then has it, or is `lost`. */
void slot_load_result(struct slot *slot, struct variant *variant);
void slot_wake(struct slot *slot);
void waiter_wake(struct waiter *waiter, struct memcache *memcache);

#endif
