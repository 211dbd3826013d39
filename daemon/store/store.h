/*
 * The persistent store: SQLite, holding each variant compressed and checksummed.
 *
 * Every call blocks. Those marked "reader" belong on the read queue and the rest on the write
 * queue, so that a lookup never waits for a write. Trouble is never fatal: a damaged entry is
 * a counted miss, a damaged file is set aside and rebuilt, and a store that cannot be opened is an
 * empty one until it can.
 */
#ifndef CUBIND_DAEMON_STORE_STORE_H
#define CUBIND_DAEMON_STORE_STORE_H

#include "daemon/util/counters.h"
#include "daemon/entry/variant.h"
#include "proto/util/why.h"

/* The most variants of one key that a lookup considers. */
#define STORE_VARIANTS_MAX 256

struct store;

/* Names an entry that has left the store. */
struct entry_name {
	uint8_t key[DIGEST_SIZE];
	uint8_t id[DIGEST_SIZE];
};

/* What left the store, so that the loop can forget it too. */
struct store_losses {
	struct buf names; /* an array of struct entry_name */
	bool all;
};

struct store_hit {
	uint8_t id[DIGEST_SIZE];
	principal_id viewer; /* with the id, what hits are merged by */
	int64_t hits;
	int64_t used_us;
};

struct store_totals {
	uint64_t entries; /* less the manifests */
	uint64_t manifests;
	uint64_t bytes;
	bool open;
};

/* Adds the stored counters to `counters`. Fails only for a store of a newer format: -EPROTO. */
int store_open(struct store **out, const char *dir, uint64_t max_size, struct counters *counters,
	       struct why *why);
void store_close(struct store *store);

/* Reader. The key's variants, latest used first. Only the first has its result. */
void store_find(struct store *store, const uint8_t key[DIGEST_SIZE], struct variants *out);
/* Reader. NULL if it is gone or damaged. */
struct blob *store_read_result(struct store *store, const uint8_t id[DIGEST_SIZE]);

/*
 * Adds variants, all or none, and evicts to stay under the cap. One that is there already is
 * kept, unless source_replaces it. `viewer` may see them. Returns 0, -EFBIG if one is larger than
 * the cap, or -EIO.
 */
int store_put(struct store *store, const struct variants *variants, principal_id viewer);

/* Saves the hits and the counters. */
void store_flush(struct store *store, const struct store_hit *hits_due, size_t count);

/* Reopens, rebuilds or trims as needed. Call it now and then. */
void store_maintain(struct store *store);
/* Any thread: whether a lookup has met damage that store_maintain should see to. */
bool store_needs_care(const struct store *store);

/* Hands over the losses since the last call. The caller frees `names`. */
struct store_losses store_take_losses(struct store *store);

struct store_totals store_totals(struct store *store);

#endif
