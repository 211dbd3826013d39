/*
 * A shared store of named objects, on an engine that a cluster already runs.
 *
 * Every operation blocks, and belongs on a thread of its own. Nothing here knows what the objects
 * hold, or trusts them. No message made here contains a secret.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_BACKEND_H
#define CUBIND_DAEMON_REMOTE_BACKEND_BACKEND_H

#include "daemon/util/config.h"
#include "proto/limits.h"
#include "proto/util/bytes.h"
#include "proto/util/why.h"

#include <stdatomic.h>

#define LIMIT_REMOTE_OBJECT (128 * MIB)

/* Beside 0, and -errno for a server that is out of order or out of reach. */
enum backend_outcome {
	BACKEND_ABSENT = 1,
	BACKEND_REFUSED = 2, /* a server in working order will not take this write */
	BACKEND_HELD = 3, /* somebody else has the lease */
	BACKEND_UNWRITABLE = 4, /* it can be read, and takes no writes at present */
};

/* A holder renews its lease, so this is only how long a dead one is waited for. */
#define LEASE_MS 5000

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
struct deadline {
	_Atomic uint64_t deadline_us; /* on monotonic_us's clock; any thread may read it */
	uint64_t timeout_us;
	const atomic_bool *stop; /* ends the operation within DEADLINE_STEP_MS */
};

#define DEADLINE_STEP_MS 100

void deadline_start(struct deadline *deadline);
void deadline_earn(struct deadline *deadline, size_t bytes);
/* How long to poll for now, in milliseconds; 0 when time is up. */
int deadline_step(const struct deadline *deadline);

/* What --remote names. Any number of threads may share one. */
struct backend;

/*
 * A connection to it, which is made when needed and kept. For one thread at a time. Each engine's
 * own connection begins with this.
 */
struct backend_conn {
	const struct backend *backend;
	/* Its user sets these before any operation. */
	struct deadline *deadline;
	struct why *why;
	/* An operation that returns -EAGAIN may set these. */
	uint64_t retry_after_us; /* the pause that the server asks for */
	int if_it_lasts; /* the outcome once there are no more tries; 0 for -EREMOTEIO */
};

/*
 * Parses the URL, reads the credentials' variables and loads the library. Connects to nothing, and
 * borrows the config. -EINVAL is for a setting that is wrong as it is written.
 */
int backend_new(struct backend **out, const struct config *config, struct why *why);
void backend_free(struct backend *backend);
/* The URL without its user, password and query. */
const char *backend_label(const struct backend *backend);
bool backend_has_leases(const struct backend *backend);

struct backend_conn *backend_conn_new(const struct backend *backend);
void backend_conn_free(struct backend_conn *link);

/*
 * Names are made of letters, digits and "-". link->why is set on -errno, BACKEND_REFUSED and
 * BACKEND_UNWRITABLE. A transient failure is retried while the deadline allows.
 */
int backend_get(struct backend_conn *link, const char *name, struct buf *out);
int backend_put(struct backend_conn *link, const char *name, struct span bytes);
int backend_lease(struct backend_conn *link, const char *name, enum lease_action action);

#endif
