/*
 * The store's entries as people see and manage them. All of this belongs on the write queue.
 * A `viewer` other than PRINCIPAL_ANYONE sees only what that user has compiled or hit.
 */
#ifndef CUBIND_DAEMON_STORE_CATALOG_H
#define CUBIND_DAEMON_STORE_CATALOG_H

#include "daemon/store/store.h"
#include "proto/util/arena.h"

struct entry {
	int64_t row; /* rises in the order of storing */
	uint8_t id[DIGEST_SIZE];
	uint8_t key[DIGEST_SIZE];
	const char *kind; /* these three are the label's */
	const char *name;
	const char *arch;
	uint64_t size;
	uint64_t hits;
	int64_t created_us;
	int64_t used_us;
	bool pinned;
	bool failed;
	struct entry_source source;
	const struct variant *unstored; /* if it is not from the store: what it describes */
};

/* All zero is an empty page. */
struct entries {
	struct entry *at;
	size_t count;
	struct arena arena;
};

void entries_deinit(struct entries *page);

enum kinship {
	KIN_BY_KEY,
	KIN_BY_ORIGIN, /* label_origin */
	KIN_BY_NAME,
};

/* A request whose like is sought, among the entries before `row`. */
struct kin {
	enum kinship by;
	const uint8_t *key;
	struct span label;
	int64_t row;
};

/* These fill a page, of at most `limit` entries, and return 0 or -EIO. */
int catalog_after(struct store *store, principal_id viewer, int64_t row, size_t limit,
		  struct entries *out);
/* The latest used first, from a bounded number of the latest stored. It needs the history. */
int catalog_kin(struct store *store, principal_id viewer, const struct kin *kin, size_t limit,
		struct entries *out);
/* Those whose id begins with the hex digits. -EINVAL if they are not hex. */
int catalog_match(struct store *store, principal_id viewer, const char *prefix, size_t limit,
		  struct entries *out);

/* The variant without its result; or NULL. */
struct variant *catalog_read_head(struct store *store, const struct entry *entry);
/* The whole variant. Returns 0, -ENOENT, -EIO, or -EBADMSG for a damaged one, which is removed. */
int catalog_read(struct store *store, const struct entry *entry, struct variant **out);

/* Counts a damaged entry, and removes it. */
void catalog_discard(struct store *store, const struct entry *entry);

/* These return 0 or -EIO. An entry that other users share leaves only this user's view. */
int catalog_remove(struct store *store, principal_id viewer, const struct entry *entry);
int catalog_pin(struct store *store, const struct entry *entry, bool pinned);
int catalog_clear(struct store *store);

/* 0 if the store cannot be used. */
uint64_t catalog_pinned_bytes(struct store *store);

/* Has SQLite check its own structure. Returns false if that was damaged, and is now rebuilt. */
bool catalog_check_file(struct store *store);

#endif
