/*
 * Reading, adding and evicting entries. Entry n has its head in blob 2n and its result in blob
 * 2n + 1. A blob's checksum covers the entry's id, so a damaged index cannot lead to another's.
 */
#include "daemon/store/internal.h"

#include "daemon/entry/withdrawn.h"
#include "daemon/store/summaries.h"
#include "proto/limits.h"
#include "proto/row.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"
#include "proto/service.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>

#define COMPRESSION_LEVEL 3
#define ENTRY_OVERHEAD 384 /* its rows and index entries */
#define EMPTY_STORE_PAGES 25
#define EVICTIONS_PER_COMMIT 256

void store_checksum(uint8_t checksum[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		    enum blob_part part, struct span packed)
{
	uint8_t prefix[DIGEST_SIZE + 1];

	memcpy(prefix, id, DIGEST_SIZE);
	prefix[DIGEST_SIZE] = (uint8_t)part;
	digest_of(checksum, span_of(prefix, sizeof(prefix)), packed);
}

int store_unpack_row(struct db *db, sqlite3_stmt *row, const uint8_t id[DIGEST_SIZE],
		     enum blob_part part, struct blob **out)
{
	uint8_t checksum[DIGEST_SIZE];

	*out = NULL;
	if (!db_row(db, row))
		return -ENOENT;
	struct span packed = db_blob(row, 1);
	store_checksum(checksum, id, part, packed);
	bool intact = span_equal(db_blob(row, 0), span_of(checksum, DIGEST_SIZE));
	int r = intact ? blob_decompress(out, packed, LIMIT_RESULT) : -EBADMSG;
	sqlite3_reset(row);
	return r;
}

static int read_blob(struct db *db, const uint8_t id[DIGEST_SIZE], enum blob_part part,
		     struct blob **out)
{
	sqlite3_stmt *row = db_query(db,
				     "SELECT checksum, data FROM entries LEFT JOIN blobs"
				     " ON blobs.number = 2 * entries.number + ?2 WHERE id = ?1",
				     "bi", span_of(id, DIGEST_SIZE), (int64_t)part);

	return store_unpack_row(db, row, id, part, out);
}

/* With the reader's lock. */
static void report_damaged(struct store *store, const uint8_t id[DIGEST_SIZE])
{
	buf_append(&store->damaged_ids, id, DIGEST_SIZE);
	store->has_damaged_ids = true;
	store->counters->values[COUNT_CORRUPT]++;
}

int store_read_variant(struct db *db, const uint8_t key[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		       bool whole, struct variant **out)
{
	struct blob *head, *result = NULL;
	struct variant *variant = NULL;
	int r = read_blob(db, id, BLOB_HEAD, &head);

	if (r == 0)
		r = variant_from_head(&variant, blob_span(head));
	if (r == 0 && memcmp(variant->key, key, DIGEST_SIZE) != 0)
		r = -EBADMSG;
	if (r == 0 && whole)
		r = read_blob(db, id, BLOB_RESULT, &result);
	if (r == 0 && whole)
		r = variant_set_result(variant, result);
	*out = r == 0 ? variant_ref(variant) : NULL;
	variant_unref(variant);
	blob_unref(head);
	blob_unref(result);
	return r;
}

void store_find(struct store *store, const uint8_t key[DIGEST_SIZE], struct variants *out)
{
	struct db *db = &store->reader;
	sqlite3_stmt *rows = NULL;

	pthread_mutex_lock(&store->reader_lock);
	if (db->handle)
		rows = db_query(
			db,
			"SELECT id, cause FROM entries WHERE key = ? ORDER BY used DESC LIMIT ?",
			"bi", span_of(key, DIGEST_SIZE), (int64_t)STORE_VARIANTS_MAX);
	for (bool first = true; db_row(db, rows); first = false) {
		struct span id = db_blob(rows, 0);
		struct variant *variant;
		int r = id.len == DIGEST_SIZE
				? store_read_variant(db, key, id.data, first, &variant)
				: -ENOENT;
		if (r == 0) {
			variant->source = source_parse(db_text(rows, 1));
			variants_add(out, variant);
		} else if (r == -EBADMSG) {
			report_damaged(store, id.data);
		} else if (r == -ENOENT && !db->fault) {
			/* The id came from the table, so the table or its index is damaged. */
			store->damaged = true;
		}
	}
	store_settle(store, db);
	pthread_mutex_unlock(&store->reader_lock);
}

struct blob *store_read_result(struct store *store, const uint8_t id[DIGEST_SIZE])
{
	struct blob *result = NULL;

	pthread_mutex_lock(&store->reader_lock);
	if (store->reader.handle && read_blob(&store->reader, id, BLOB_RESULT, &result) == -EBADMSG)
		report_damaged(store, id);
	store_settle(store, &store->reader);
	pthread_mutex_unlock(&store->reader_lock);
	return result;
}

void store_delete(struct store *store, struct span id, enum departure how)
{
	struct db *db = &store->writer;
	sqlite3_stmt *row = db_query(db, "SELECT key FROM entries WHERE id = ?", "b", id);

	while (db_row(db, row)) {
		struct span key = db_blob(row, 0);
		if (key.len != DIGEST_SIZE || id.len != DIGEST_SIZE)
			continue;
		buf_append(&store->losses.names, key.data, key.len);
		buf_append(&store->losses.names, id.data, id.len);
	}
	history_note_departure(store, id, how);
	db_run(db, "DELETE FROM entries WHERE id = ?", "b", id);
}

/* Pages count as well as bytes: small entries leave much of a page unused. */
static bool over_cap(struct store *store)
{
	struct db *db = &store->writer;
	int64_t bytes = db_run(db, "SELECT bytes FROM totals", "");
	int64_t pages =
		db_run(db, "PRAGMA page_count", "") - db_run(db, "PRAGMA freelist_count", "");

	return bytes > (int64_t)store->max_size ||
	       (pages - EMPTY_STORE_PAGES) * STORE_PAGE_SIZE > (int64_t)store->max_size;
}

uint64_t store_evict(struct store *store, uint64_t most)
{
	struct db *db = &store->writer;
	uint64_t count = 0;

	for (; count < most && over_cap(store); count++) {
		sqlite3_stmt *row = db_query(
			db, "SELECT id FROM entries WHERE pinned = 0 ORDER BY used LIMIT 1", "");
		if (!db_row(db, row))
			break;
		struct blob *id = must(blob_new(db_blob(row, 0)));
		sqlite3_reset(row);
		store_delete(store, blob_span(id), DEPARTURE_EVICTED);
		blob_unref(id);
		if (!db->fault && sqlite3_changes(db->handle) == 0) {
			store->damaged = true;
			break;
		}
	}
	return count;
}

void store_shrink_file(struct store *store)
{
	db_exec(&store->writer, "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)");
	store_settle(store, &store->writer);
}

struct blob *store_pack(struct span plain)
{
	struct blob *packed = blob_new(span_of(NULL, ZSTD_compressBound(plain.len)));

	if (!packed)
		return NULL;
	packed->len =
		ZSTD_compress(packed->data, packed->len, plain.data, plain.len, COMPRESSION_LEVEL);
	if (!ZSTD_isError(packed->len))
		return packed;
	blob_unref(packed);
	return NULL;
}

static void add_viewer(struct db *db, const uint8_t id[DIGEST_SIZE], principal_id viewer)
{
	if (viewer != PRINCIPAL_ANYONE)
		db_run(db,
		       "INSERT OR IGNORE INTO viewers SELECT number, ?2 FROM entries"
		       " WHERE id = ?1",
		       "bi", span_of(id, DIGEST_SIZE), viewer);
}

static void insert(struct store *store, const struct variant *variant, struct blob *const packed[2],
		   int64_t size, int64_t pinned)
{
	struct source_text source = source_format(&variant->source);
	struct db *db = &store->writer;
	int64_t now = wall_clock_us();

	db_run(db, "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?)",
	       "bbttttiiiii", span_of(variant->id, DIGEST_SIZE), span_of(variant->key, DIGEST_SIZE),
	       row_text(variant->label, "kind"), row_text(variant->label, "name"),
	       row_text(variant->label, "arch"), source.text, size, now, now, pinned,
	       (int64_t)variant->failed);
	int64_t number = sqlite3_last_insert_rowid(db->handle);
	history_note_arrival(store, number, variant);
	summaries_add(store, number, variant);
	for (enum blob_part part = BLOB_HEAD; part <= BLOB_RESULT; part++) {
		uint8_t checksum[DIGEST_SIZE];
		store_checksum(checksum, variant->id, part, blob_span(packed[part]));
		db_run(db, "INSERT INTO blobs VALUES (?, ?, ?)", "ibb", 2 * number + part,
		       span_of(checksum, DIGEST_SIZE), blob_span(packed[part]));
	}
}

/* `variant` has the stored one's id, and so its key and trace. */
static bool stored_is_withdrawn(struct store *store, const struct variant *variant)
{
	struct result result;
	struct blob *stored;
	bool withdrawn = read_blob(&store->writer, variant->id, BLOB_RESULT, &stored) == 0 &&
			 result_decode(&result, blob_span(stored)) == 0 &&
			 entry_is_withdrawn(variant->label, &variant->trace, &result);

	blob_unref(stored);
	return withdrawn;
}

/* Returns false if the store has an entry of the variant's id, and is to keep it. */
static bool make_way_for(struct store *store, const struct variant *variant, int64_t *pinned)
{
	struct span id = span_of(variant->id, DIGEST_SIZE);
	struct db *db = &store->writer;
	sqlite3_stmt *row = db_query(db, "SELECT cause, pinned FROM entries WHERE id = ?", "b", id);
	size_t known_losses = store->losses.names.len;

	if (!db_row(db, row))
		return true;
	struct entry_source stored = source_parse(db_text(row, 0));
	*pinned = sqlite3_column_int(row, 1);
	sqlite3_reset(row);
	if (variant->replaces)
		store_delete(store, id, DEPARTURE_REMOVED);
	else if (stored_is_withdrawn(store, variant))
		store_delete(store, id, DEPARTURE_DAMAGED);
	else if (source_replaces(&variant->source, &stored))
		store_delete(store, id, DEPARTURE_REVOKED);
	else
		return false;
	store->losses.names.len = known_losses; /* the loop has the new one under that id */
	return true;
}

static int put_one(struct store *store, const struct variant *variant)
{
	int64_t pinned = 0;

	if (!make_way_for(store, variant, &pinned))
		return 0;

	struct blob *packed[2] = { store_pack(blob_span(variant->head)),
				   store_pack(blob_span(variant->result)) };
	uint64_t size = blob_span(packed[0]).len + blob_span(packed[1]).len + ENTRY_OVERHEAD;
	int r = !packed[0] || !packed[1] ? -EIO : size > store->max_size ? -EFBIG : 0;
	if (r == 0)
		insert(store, variant, packed, (int64_t)size, pinned);
	blob_unref(packed[0]);
	blob_unref(packed[1]);
	return r;
}

static void remove_damaged_entries(struct store *store)
{
	if (!atomic_exchange(&store->has_damaged_ids, false))
		return;
	pthread_mutex_lock(&store->reader_lock);
	struct buf ids = store->damaged_ids;
	store->damaged_ids = (struct buf){ 0 };
	pthread_mutex_unlock(&store->reader_lock);

	/* The loop never had them; and by now it may have their replacements, of the same id. */
	size_t known_losses = store->losses.names.len;
	db_exec(&store->writer, "BEGIN IMMEDIATE");
	for (size_t at = 0; at < ids.len; at += DIGEST_SIZE)
		store_delete(store, span_of(ids.data + at, DIGEST_SIZE), DEPARTURE_DAMAGED);
	store->losses.names.len = known_losses;
	if (store_commit(store) == 0)
		log_warn("removed %zu damaged entries from the store", ids.len / DIGEST_SIZE);
	buf_deinit(&ids);
}

static int try_put(struct store *store, const struct variants *variants, principal_id viewer)
{
	struct db *db = store_writer(store);
	int r = 0;

	if (!db)
		return -EIO;
	remove_damaged_entries(store);
	db_exec(db, "BEGIN IMMEDIATE");
	for (size_t i = 0; r == 0 && i < variants->count; i++) {
		r = put_one(store, variants->at[i]);
		add_viewer(db, variants->at[i]->id, viewer);
	}
	if (r < 0) {
		store_settle(store, db);
		return r;
	}
	uint64_t evicted = store_evict(store, UINT64_MAX);
	r = store_commit(store);
	if (r == 0)
		store->counters->values[COUNT_EVICTIONS] += evicted;
	return r;
}

int store_put(struct store *store, const struct variants *variants, principal_id viewer)
{
	int r = try_put(store, variants, viewer);

	if (r == -EIO && store->damaged)
		return try_put(store, variants, viewer);
	/* On a full disk, the WAL may be holding the room that is needed. */
	if (r == -EIO && store->writer.handle)
		store_shrink_file(store);
	return r;
}

void store_flush(struct store *store, const struct store_hit *hits_due, size_t count)
{
	uint64_t values[COUNTER_COUNT];
	struct db *db = store_writer(store);

	for (enum counter each = 0; each < COUNTER_COUNT; each++)
		values[each] = store->counters->values[each];
	if (!db || (count == 0 && memcmp(values, store->saved_counters, sizeof(values)) == 0))
		return;

	db_exec(db, "BEGIN IMMEDIATE");
	for (const struct store_hit *hit = hits_due; count--; hit++) {
		db_run(db,
		       "UPDATE entries SET hits = hits + ?2, used = max(used, ?3)"
		       " WHERE id = ?1",
		       "bii", span_of(hit->id, DIGEST_SIZE), hit->hits, hit->used_us);
		add_viewer(db, hit->id, hit->viewer);
	}
	for (enum counter each = 0; each < COUNTER_COUNT; each++)
		if (values[each] != store->saved_counters[each])
			db_run(db, "REPLACE INTO counters VALUES (?, ?)", "ti",
			       counter_name(each).text, (int64_t)values[each]);
	db_exec(db, "COMMIT");
	if (store_settle(store, db) == 0)
		memcpy(store->saved_counters, values, sizeof(values));
}

void store_maintain(struct store *store)
{
	struct db *db = store_writer(store);

	if (!db)
		return;
	remove_damaged_entries(store);
	/* Only after the cap was lowered, or entries were unpinned. */
	for (uint64_t evicted = 1; evicted && !store->damaged && over_cap(store);) {
		db_exec(db, "BEGIN IMMEDIATE");
		evicted = store_evict(store, EVICTIONS_PER_COMMIT);
		if (evicted == 0 || store_commit(store) < 0)
			break;
		store->counters->values[COUNT_EVICTIONS] += evicted;
	}
	store_settle(store, db);

	int64_t pages = db_run(db, "PRAGMA page_count", "");
	int64_t spare = db_run(db, "PRAGMA freelist_count", "");
	if (store_settle(store, db) == 0 && spare > EMPTY_STORE_PAGES && spare > pages / 8)
		store_shrink_file(store);
}

bool store_needs_care(const struct store *store)
{
	return store->damaged || store->has_damaged_ids;
}

struct store_losses store_take_losses(struct store *store)
{
	struct store_losses losses = store->losses;

	store->losses = (struct store_losses){ 0 };
	return losses;
}

struct store_totals store_totals(struct store *store)
{
	struct store_totals totals = { 0 };
	struct db *db = store_writer(store);

	if (!db)
		return totals;
	/* The names have an index. */
	totals.manifests =
		(uint64_t)db_run(db, "SELECT count(*) FROM entries WHERE name = ?1 AND kind = ?1",
				 "t", MANIFEST_LABEL);
	totals.entries = (uint64_t)db_run(db, "SELECT entries FROM totals", "") - totals.manifests;
	totals.bytes = (uint64_t)db_run(db, "SELECT bytes FROM totals", "");
	totals.open = store_settle(store, db) == 0;
	return totals;
}
