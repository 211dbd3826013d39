/*
 * A shared store of named objects, on an engine that a cluster already runs.
 *
 * Every operation blocks, and belongs on a thread of its own. Nothing here knows what the objects
 * hold, or trusts them. No message made here contains a secret.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_BACKEND_H
#define CUBIND_DAEMON_REMOTE_BACKEND_BACKEND_H

#include "proto/limits.h"
#include "proto/util/bytes.h"
#include "proto/util/why.h"

#include <stdatomic.h>

#define LIMIT_REMOTE_OBJECT (128 * MIB)

/* Beside 0, and -errno for a server that is out of order or out of reach. */
enum remote_outcome {
	REMOTE_ABSENT = 1,
	REMOTE_REFUSED = 2, /* a server in working order will not take this write */
	REMOTE_HELD = 3, /* somebody else has the lease */
};

enum lease_action {
	LEASE_TAKE,
	LEASE_LOOK, /* as LEASE_TAKE, but leaves a free lease free */
	LEASE_RENEW,
	LEASE_DROP,
};

/*
 * How long an operation may take: `timeout_us`, and a microsecond more for each byte that moves,
 * but never more than `timeout_us` from now. So a large object gets through at 1 MB/s or better,
 * and a server that stalls or dribbles does not.
 */
struct patience {
	_Atomic uint64_t deadline_us; /* on monotonic_us's clock; any thread may read it */
	uint64_t timeout_us;
	const atomic_bool *stop; /* ends the operation within PATIENCE_STEP_MS */
};

#define PATIENCE_STEP_MS 100

void patience_start(struct patience *patience);
void patience_earn(struct patience *patience, size_t bytes);
/* How long to poll for now, in milliseconds; 0 when time is up. */
int patience_step(const struct patience *patience);

/* What --remote names. Any number of threads may share one. */
struct remote;
/* A connection to it, which is made when needed and kept. For one thread at a time. */
struct remote_link;

/* Parses the URL, reads the credentials' variables and loads the library. Connects to nothing. */
int remote_new(struct remote **out, const char *url, struct why *why);
void remote_free(struct remote *remote);
/* The URL without its user, password and query. */
const char *remote_label(const struct remote *remote);
bool remote_has_leases(const struct remote *remote);

/* NULL if memory runs out. */
struct remote_link *remote_link_new(const struct remote *remote);
void remote_link_free(struct remote_link *link);

/* Names are made of letters, digits and "-". `why` is set on -errno and REMOTE_REFUSED. */
int remote_get(struct remote_link *link, const char *name, struct buf *out,
	       struct patience *patience, struct why *why);
int remote_put(struct remote_link *link, const char *name, struct span bytes,
	       struct patience *patience, struct why *why);
/* A lease ends by itself `milliseconds` after it was taken or renewed. */
int remote_lease(struct remote_link *link, const char *name, enum lease_action action,
		 unsigned milliseconds, struct patience *patience, struct why *why);

#endif
