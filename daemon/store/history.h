/*
 * What the store remembers beside its entries: the latest misses, which entries have left and
 * why, and each entry's provenance (daemon/explain/provenance.h). No hit depends on any of it, and
 * it all counts against the cap. These belong on the write queue; `viewer` is as in catalog.h.
 */
#ifndef CUBIND_DAEMON_STORE_HISTORY_H
#define CUBIND_DAEMON_STORE_HISTORY_H

#include "daemon/store/store.h"
#include "proto/util/arena.h"

/* The numbers are stored. */
enum departure {
	DEPARTURE_NONE = 0,
	DEPARTURE_EVICTED = 1,
	DEPARTURE_REMOVED = 2,
	DEPARTURE_DAMAGED = 3,
	DEPARTURE_UNSTORED = 4, /* it never got in */
	DEPARTURE_UNFINISHED = 5, /* of a key: its compile gave no result */
	DEPARTURE_REVOKED = 6, /* it gave way to an equal one from another source */
	DEPARTURE_COUNT
};

struct past_miss {
	int64_t time_us;
	uint64_t took_us;
	principal_id viewer;
	const uint8_t *key;
	const uint8_t *id; /* NULL if the compile gave no result */
	const uint8_t *nearest; /* the id of the entry that `cause` speaks of; or NULL */
	const char *kind; /* these three are the label's */
	const char *name;
	const char *arch;
	const char *outcome;
	const char *reason;
	const char *cause;
};

/* All zero is an empty page. Deinit the arena. */
struct past_misses {
	struct past_miss *at;
	size_t count;
	struct arena arena;
};

/* False if the store cannot be used, or is an earlier release's with no room for the tables. */
bool history_is_kept(struct store *store);

/*
 * Gives the miss's entry the provenance too; or its first `brief` bytes, or none, as room allows.
 * A miss that has no entry is noted as a departure.
 */
void history_add_miss(struct store *store, const struct past_miss *miss, struct span provenance,
		      size_t brief);
/* The latest first; with `id`, only those that made that entry. Returns 0 or -EIO. */
int history_misses(struct store *store, principal_id viewer, const uint8_t *id, size_t limit,
		   struct past_misses *out);

/* How the entry had last left for a request made at that time, if that is remembered. */
enum departure history_departure(struct store *store, principal_id viewer,
				 const uint8_t id[DIGEST_SIZE], int64_t asked_us);

/* The entry's number, or 0. */
int64_t history_row_of(struct store *store, const uint8_t id[DIGEST_SIZE]);
/* Returns 0, -ENOENT if none was kept, -EBADMSG, -ENOMEM or -EIO. */
int history_read_provenance(struct store *store, const uint8_t id[DIGEST_SIZE], struct blob **out);

#endif
