/* The tiers behind the store: read-only bundles, and the remote that a cluster shares. */
#ifndef CUBIND_DAEMON_TIER_H
#define CUBIND_DAEMON_TIER_H

#include "daemon/command.h"
#include "daemon/share/mounts.h"

struct tier;

/* The loop, its lanes and the store are there by now. Returns 0, or -errno with *out NULL. */
int tier_open(struct tier **out, struct daemon *daemon, struct why *why);

/*
 * Called once no client is left. Ends every fetch, flushes uploads for a bounded time, closes its
 * handles and lanes, and calls `stopped`, at once or later. After that it must not use the keeper.
 */
void tier_stop(struct tier *tier, void (*stopped)(struct daemon *daemon));
/* After the loop has ended. Accepts NULL. */
void tier_free(struct tier *tier);

bool tier_may_find(const struct tier *tier, const uint8_t key[DIGEST_SIZE]);
/* On the bundles' lane: adds the bundles' variants of a key, whole and with ORIGIN_BUNDLE. */
void tier_find(struct tier *tier, const uint8_t key[DIGEST_SIZE], struct variants *out);

/* Whether to ask the remote before compiling. */
bool tier_has_remote(const struct tier *tier);

/*
 * Asks the remote for the slot's key; one fetch runs for a slot at a time. Each variant goes to
 * slot_add with ORIGIN_REMOTE and, if it was new, to keeper_put. `fetched` is called at once or
 * later: with true if any came, and then the fetch is repeated should none of them hold; or
 * with false once this daemon is to compile, because it has the lease or there is none to be had.
 * A daemon that cannot compile the key neither takes its lease nor waits for it.
 */
void tier_fetch(struct tier *tier, struct slot *slot, bool can_compile,
		void (*fetched)(struct slot *slot, bool found_new));

/* A variant that this daemon has compiled. */
void tier_offer(struct tier *tier, struct variant *variant);

/* Nobody here wants the key any more: ends its search of the remote, and its lease, if any. */
void tier_release(struct tier *tier, const uint8_t key[DIGEST_SIZE]);

/* Adds cells to a row of `cubinctl stats`. */
void tier_put_stats(const struct tier *tier, struct buf *row);
/* Likewise for `doctor`. With `probe`, the remote is tried, and a later call has the outcome. */
void tier_put_remote_health(struct tier *tier, bool probe, struct buf *row);
/* Any thread: as mounts_look_at. */
bool tier_look_at_bundle(struct tier *tier, size_t index, struct mount_health *out);

/* Ends with a handler that has no name. */
extern const struct command_handler tier_commands[];

#endif
