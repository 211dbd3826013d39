/*
 * From a compiler call as the caller would make it to the answer that the compiler would give,
 * by way of the daemon. The public API and the drop-in both stand on this.
 */
#ifndef CUBIND_CLIENT_CACHE_CACHE_H
#define CUBIND_CLIENT_CACHE_CACHE_H

#include "client/cache/resolve.h"

/*
 * Returns true with the answer in `served`, real paths back in its logs; a compile error is an
 * answer. Otherwise says why the cache cannot serve. Either way, deinit `served` afterwards.
 */
bool cache_run(const struct cache_call *call, struct rpc_reply *served, struct refusal *refusal);

/* The reason that goes with what rpc_compile has returned. */
enum bypass cache_bypass_for(int status);
/* Counts a compile that the caller is to run itself, in the daemon if there is one. */
void cache_count_bypass(enum bypass reason);

/* These add a request that has ended to the run's log. `name` may be NULL. */
void cache_log_served(const struct compiler *compiler, const struct rpc_reply *served,
		      uint64_t waited_us);
void cache_log_bypass(const struct compiler *compiler, const char *name, enum bypass reason,
		      const char *cause, uint64_t waited_us);

#endif
