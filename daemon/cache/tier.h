/* The remote tier as a miss sees it: fetches entries into the cache, and offers new ones. */
#ifndef CUBIND_DAEMON_CACHE_TIER_H
#define CUBIND_DAEMON_CACHE_TIER_H

#include "daemon/cache/writeback.h"
#include "daemon/remote/remote.h"

/* Set the first two members, and initialise the list. */
struct tier {
	struct writeback *writeback;
	const struct keyring *keyring;

	struct remote *remote; /* NULL without a remote */
	struct list fetches; /* the slots that have one */
};

/* Returns 0 or -errno. */
int tier_connect(struct tier *tier, const struct config *config, struct counters *counters,
		 struct why *why);
/* Ends every fetch, and flushes uploads for a bounded time. Calls `stopped`, at once or later. */
void tier_stop(struct tier *tier, void (*stopped)(void *context), void *context);

/*
 * Asks the remote for the slot's key, unless that has been done, and returns whether to wait. The
 * slot is woken when variants have come, after which this asks again; or once this daemon is to
 * compile, because it has the lease or there is none to be had. A daemon that cannot compile the
 * key neither takes its lease nor waits for it.
 */
bool tier_fetch(struct tier *tier, struct slot *slot, bool can_compile);
/* A variant that this daemon has compiled. */
void tier_offer(struct tier *tier, struct slot *slot, struct variant *variant);

#endif
