/* What the store's own files share. */
#ifndef CUBIND_DAEMON_STORE_INTERNAL_H
#define CUBIND_DAEMON_STORE_INTERNAL_H

#include "daemon/store/db.h"
#include "daemon/store/history.h"

#include <limits.h>
#include <pthread.h>
#include <sys/types.h>

#define STORE_PAGE_SIZE 4096

enum blob_part {
	BLOB_HEAD = 0,
	BLOB_RESULT = 1,
	BLOB_PROVENANCE = 2, /* in a table of its own */
};

struct store {
	char dir[PATH_MAX];
	uint64_t max_size;
	struct counters *counters;

	/* The write queue's. */
	struct db writer;
	ino_t dir_inode;
	ino_t inodes[2]; /* of the database and its WAL, when they were opened */
	int serial_fd;
	bool counters_loaded;
	bool has_history; /* its tables */
	uint64_t history_due_us; /* when to try again to add them */
	uint64_t migration_due_us; /* UINT64_MAX once it is done */
	bool complained; /* of a fault that has not cleared yet */
	bool reader_failed; /* to open, the last time */
	uint64_t saved_counters[COUNTER_COUNT];
	struct store_losses losses;

	/* Held by the read queue while it reads, and by the write queue to open or close. */
	pthread_mutex_t reader_lock;
	struct db reader;
	struct buf damaged_ids; /* that the reader has met, for the writer to remove */

	atomic_bool damaged; /* the file as a whole */
	atomic_bool has_damaged_ids;
};

/* open.c: the connection, open and fit for use; or NULL. */
struct db *store_writer(struct store *store);
/* False once another directory has its name: the files there are another daemon's. */
bool store_is_in_place(const struct store *store);
/* Ends an operation on either connection, and acts on its fault. Returns 0 or -EIO. */
int store_settle(struct store *store, struct db *db);
/* Commits the writer's transaction so that losing it would be noticed. Returns as above. */
int store_commit(struct store *store);
/* Deletes the files and starts afresh. */
void store_discard(struct store *store);

/* entries.c */
struct blob *store_pack(struct span plain);
void store_checksum(uint8_t checksum[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		    enum blob_part part, struct span packed);
/* From a query for a checksum and its data. These return 0, -ENOENT, -EBADMSG or -ENOMEM. */
int store_unpack_row(struct db *db, sqlite3_stmt *row, const uint8_t id[DIGEST_SIZE],
		     enum blob_part part, struct blob **out);
/* With `whole`, its result too. *out is NULL unless it returns 0. */
int store_read_variant(struct db *db, const uint8_t key[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		       bool whole, struct variant **out);
/* These two within a transaction of the writer's. The second returns how many it evicted. */
void store_delete(struct store *store, struct span id, enum departure how);
uint64_t store_evict(struct store *store, uint64_t most);
void store_shrink_file(struct store *store);

/* migrate.c: before each use of the writer. Until it has worked, old entries are of unknown origin.
 */
void store_migrate(struct store *store);

/* history.c: as the files are opened or after an error; and before each use of the writer. */
void history_open(struct store *store);
void history_add_tables(struct store *store);
/* Within a transaction: after an entry is added, and before one is deleted. */
void history_note_arrival(struct store *store, int64_t row, const struct variant *variant);
void history_note_departure(struct store *store, struct span id, enum departure how);

#endif
