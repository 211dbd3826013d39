/*
 * These tables are additions to format 1 that a release without them can ignore: triggers keep
 * them in step with whatever it removes. So a store that lacks them gets them when there is room,
 * and works as it did until then.
 */
#include "daemon/store/history.h"

#include "daemon/entry/label.h"
#include "daemon/store/internal.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <sys/param.h>

#define RETRY_US 60000000

static const char tables[] =
	"BEGIN IMMEDIATE;"
	"DROP TRIGGER IF EXISTS request_removed;"
	"DROP TABLE IF EXISTS requests;"
	"DROP TABLE IF EXISTS departures;"
	"DROP TABLE IF EXISTS misses;"
	"CREATE INDEX IF NOT EXISTS entries_by_name ON entries (name);"
	"CREATE TABLE requests (number INTEGER PRIMARY KEY, origin INTEGER, checksum BLOB, data "
	"BLOB);"
	"CREATE INDEX requests_by_origin ON requests (origin);"
	"CREATE TRIGGER request_removed AFTER DELETE ON entries BEGIN"
	" DELETE FROM requests WHERE number = old.number; END;"
	"CREATE TABLE departures (number INTEGER PRIMARY KEY, id INTEGER, uid INTEGER, how INTEGER,"
	" time INTEGER);"
	"CREATE INDEX departures_by_id ON departures (id);"
	"CREATE TABLE misses (number INTEGER PRIMARY KEY, time INTEGER, took INTEGER, uid INTEGER,"
	" key BLOB, id BLOB, nearest BLOB, kind TEXT, name TEXT, arch TEXT, outcome TEXT,"
	" reason TEXT, cause TEXT);"
	"COMMIT";

/* The history takes a few hundredths of a small cap, and some 20 MB of a large one. */
static int64_t share_of_cap(const struct store *store, uint64_t divisor, uint64_t least,
			    uint64_t most)
{
	return (int64_t)MIN(MAX(store->max_size / divisor, least), most);
}

static int64_t misses_kept(const struct store *store)
{
	return share_of_cap(store, 32768, 20, 10000);
}

void history_open(struct store *store)
{
	store->has_history = !store->writer.fault &&
			     db_fits(&store->writer,
				     "SELECT number, origin, checksum, data FROM requests LIMIT 0;"
				     "SELECT number, id, uid, how, time FROM departures LIMIT 0;"
				     "SELECT number, time, took, uid, key, id, nearest, kind, "
				     "name, arch, outcome,"
				     " reason, cause FROM misses LIMIT 0");
	store->history_due_us = 0;
}

void history_add_tables(struct store *store)
{
	if (store->has_history || monotonic_us() < store->history_due_us)
		return;
	db_exec(&store->writer, tables);
	store->has_history = store_settle(store, &store->writer) == 0;
	store->history_due_us = monotonic_us() + RETRY_US;
}

bool history_is_kept(struct store *store)
{
	return store_writer(store) && store->has_history;
}

void history_note_arrival(struct store *store, int64_t row, const struct variant *variant)
{
	if (store->has_history)
		db_run(&store->writer, "REPLACE INTO requests VALUES (?, ?, NULL, NULL)", "ii", row,
		       (int64_t)label_origin(variant->label));
}

static void trim_departures(struct store *store)
{
	int64_t kept = share_of_cap(store, 4096, 100, 250000);

	db_run(&store->writer,
	       "DELETE FROM departures WHERE number <= (SELECT max(number) FROM departures) - ?",
	       "i", kept);
}

/*
 * A row for each viewer, as nobody else may learn that it was there. It has only the start of the
 * id, as a collision would cost no more than a wrong explanation.
 */
void history_note_departure(struct store *store, struct span id, enum departure how)
{
	if (!store->has_history || id.len != DIGEST_SIZE)
		return;
	db_run(&store->writer,
	       "INSERT INTO departures SELECT NULL, ?2, uid, ?3, ?4 FROM entries"
	       " LEFT JOIN viewers ON entry = number WHERE id = ?1",
	       "biii", id, (int64_t)digest_start(id.data), (int64_t)how, wall_clock_us());
	trim_departures(store);
}

/* Damage and a revoked signer are met during the request, and noted after it. */
enum departure history_departure(struct store *store, principal_id viewer,
				 const uint8_t id[DIGEST_SIZE], int64_t asked_us)
{
	struct db *db = &store->writer;

	if (!history_is_kept(store))
		return DEPARTURE_NONE;
	int64_t how = db_run(db,
			     "SELECT how FROM departures WHERE id = ?2 AND (?1 < 0 OR uid = ?1)"
			     " AND (time <= ?3 OR how IN (?4, ?5)) ORDER BY number DESC LIMIT 1",
			     "iiiii", viewer, (int64_t)digest_start(id), asked_us,
			     (int64_t)DEPARTURE_DAMAGED, (int64_t)DEPARTURE_REVOKED);
	store_settle(store, db);
	return how > 0 && how < DEPARTURE_COUNT ? (enum departure)how : DEPARTURE_NONE;
}

static int64_t row_of(struct db *db, const uint8_t id[DIGEST_SIZE])
{
	return db_run(db, "SELECT number FROM entries WHERE id = ?", "b", span_of(id, DIGEST_SIZE));
}

int64_t history_row_of(struct store *store, const uint8_t id[DIGEST_SIZE])
{
	struct db *db = store_writer(store);
	int64_t row = db ? row_of(db, id) : 0;

	return db && store_settle(store, db) == 0 ? row : 0;
}

static struct blob *pack_provenance(const struct store *store, struct span provenance, size_t brief)
{
	struct blob *packed = provenance.len ? store_pack(provenance) : NULL;
	int64_t largest = share_of_cap(store, 256, 2048, 256 << 10);

	if (packed && packed->len <= (size_t)largest)
		return packed;
	blob_unref(packed);
	return brief < provenance.len
		       ? pack_provenance(store, span_of(provenance.data, brief), brief)
		       : NULL;
}

static void attach_provenance(struct db *db, int64_t row, const uint8_t id[DIGEST_SIZE],
			      struct span packed)
{
	uint8_t checksum[DIGEST_SIZE];

	store_checksum(checksum, id, BLOB_PROVENANCE, packed);
	db_run(db,
	       "UPDATE requests SET checksum = ?, data = ?"
	       " WHERE number = ? AND data IS NULL",
	       "bbi", span_of(checksum, DIGEST_SIZE), packed, row);
	if (db->fault || sqlite3_changes(db->handle) == 0)
		return;
	db_run(db, "UPDATE entries SET size = size + ? WHERE number = ?", "ii", (int64_t)packed.len,
	       row);
	db_run(db, "UPDATE totals SET bytes = bytes + ?", "i", (int64_t)packed.len);
}

static void note_no_entry(struct store *store, const struct past_miss *miss)
{
	/* It may have been stored, and have left already. */
	db_run(&store->writer,
	       "INSERT INTO departures SELECT NULL, ?1, ?2, ?3, ?4 WHERE NOT EXISTS"
	       " (SELECT 1 FROM departures WHERE id = ?1 AND uid = ?2 AND time > ?4)",
	       "iiii", (int64_t)digest_start(miss->id ? miss->id : miss->key), miss->viewer,
	       (int64_t)(miss->id ? DEPARTURE_UNSTORED : DEPARTURE_UNFINISHED), miss->time_us);
	trim_departures(store);
}

static struct span digest_or_none(const uint8_t *digest)
{
	return span_of(digest, digest ? DIGEST_SIZE : 0);
}

void history_add_miss(struct store *store, const struct past_miss *miss, struct span provenance,
		      size_t brief)
{
	struct db *db = &store->writer;

	if (!history_is_kept(store))
		return;
	int64_t row = miss->id ? row_of(db, miss->id) : 0;
	struct blob *packed = row ? pack_provenance(store, provenance, brief) : NULL;

	db_exec(db, "BEGIN IMMEDIATE");
	db_run(db, "INSERT INTO misses VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	       "iiibbbtttttt", miss->time_us, (int64_t)miss->took_us, miss->viewer,
	       digest_or_none(miss->key), digest_or_none(miss->id), digest_or_none(miss->nearest),
	       miss->kind, miss->name, miss->arch, miss->outcome, miss->reason, miss->cause);
	db_run(db, "DELETE FROM misses WHERE number <= ?", "i",
	       sqlite3_last_insert_rowid(db->handle) - misses_kept(store));
	if (packed)
		attach_provenance(db, row, miss->id, blob_span(packed));
	if (!row)
		note_no_entry(store, miss);
	uint64_t evicted = store_evict(store, UINT64_MAX);
	if (!evicted)
		db_exec(db, "COMMIT");
	if ((evicted ? store_commit(store) : store_settle(store, db)) == 0)
		store->counters->values[COUNT_EVICTIONS] += evicted;
	blob_unref(packed);
}

static const uint8_t *keep_digest(struct arena *arena, sqlite3_stmt *row, int column)
{
	struct span digest = db_blob(row, column);

	return digest.len == DIGEST_SIZE ? must(arena_copy(arena, digest)) : NULL;
}

int history_misses(struct store *store, principal_id viewer, const uint8_t *id, size_t limit,
		   struct past_misses *out)
{
	struct arena *arena = &out->arena;
	struct db *db = store_writer(store);

	if (!db || !store->has_history)
		return db ? 0 : -EIO;
	sqlite3_stmt *rows = db_query(
		db,
		"SELECT time, took, uid, key, id, nearest, kind, name, arch, outcome, reason, cause"
		" FROM misses WHERE (?1 < 0 OR uid = ?1) AND (?2 = x'' OR id = ?2)"
		" ORDER BY number DESC",
		"ib", viewer, digest_or_none(id));
	limit = MIN(limit, (size_t)misses_kept(store));
	out->at = must(arena_array(arena, limit + 1, sizeof(*out->at)));
	while (out->count < limit && db_row(db, rows))
		out->at[out->count++] =
			(struct past_miss){ .time_us = sqlite3_column_int64(rows, 0),
					    .took_us = (uint64_t)sqlite3_column_int64(rows, 1),
					    .viewer = sqlite3_column_int64(rows, 2),
					    .key = keep_digest(arena, rows, 3),
					    .id = keep_digest(arena, rows, 4),
					    .nearest = keep_digest(arena, rows, 5),
					    .kind = db_keep_text(arena, rows, 6),
					    .name = db_keep_text(arena, rows, 7),
					    .arch = db_keep_text(arena, rows, 8),
					    .outcome = db_keep_text(arena, rows, 9),
					    .reason = db_keep_text(arena, rows, 10),
					    .cause = db_keep_text(arena, rows, 11) };
	return store_settle(store, db);
}

int history_read_provenance(struct store *store, const uint8_t id[DIGEST_SIZE], struct blob **out)
{
	struct db *db = &store->writer;

	*out = NULL;
	if (!history_is_kept(store))
		return -ENOENT;
	sqlite3_stmt *row =
		db_query(db,
			 "SELECT checksum, data FROM entries JOIN requests USING (number)"
			 " WHERE id = ? AND data IS NOT NULL",
			 "b", span_of(id, DIGEST_SIZE));
	int r = store_unpack_row(db, row, id, BLOB_PROVENANCE, out);
	return store_settle(store, db) < 0 ? -EIO : r;
}
