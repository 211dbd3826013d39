#include "daemon/store/catalog.h"

#include "daemon/entry/label.h"
#include "daemon/store/internal.h"
#include "proto/row.h"
#include "daemon/util/alloc.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

/* ?1 is the viewer and ?2 the limit in every query. */
#define SELECT_VISIBLE                                                                 \
	"SELECT number, id, key, kind, name, arch, size, hits, created, used, pinned," \
	" failed, cause FROM entries WHERE (?1 < 0 OR EXISTS"                          \
	" (SELECT 1 FROM viewers WHERE entry = number AND uid = ?1))"

static int fill_page(struct store *store, sqlite3_stmt *rows, size_t limit, struct entries *page)
{
	page->at = must(arena_array(&page->arena, limit, sizeof(*page->at)));
	page->count = 0;
	while (page->count < limit && db_row(&store->writer, rows)) {
		struct span id = db_blob(rows, 1), key = db_blob(rows, 2);
		if (id.len != DIGEST_SIZE || key.len != DIGEST_SIZE) {
			store->damaged = true;
			continue;
		}
		struct entry *entry = &page->at[page->count++];
		*entry = (struct entry){ .row = sqlite3_column_int64(rows, 0),
					 .kind = db_keep_text(&page->arena, rows, 3),
					 .name = db_keep_text(&page->arena, rows, 4),
					 .arch = db_keep_text(&page->arena, rows, 5),
					 .size = (uint64_t)sqlite3_column_int64(rows, 6),
					 .hits = (uint64_t)sqlite3_column_int64(rows, 7),
					 .created_us = sqlite3_column_int64(rows, 8),
					 .used_us = sqlite3_column_int64(rows, 9),
					 .pinned = sqlite3_column_int(rows, 10),
					 .failed = sqlite3_column_int(rows, 11),
					 .source = source_parse(db_text(rows, 12)) };
		memcpy(entry->id, id.data, DIGEST_SIZE);
		memcpy(entry->key, key.data, DIGEST_SIZE);
	}
	return store_settle(store, &store->writer);
}

void entries_deinit(struct entries *page)
{
	arena_deinit(&page->arena);
}

int catalog_after(struct store *store, principal_id viewer, int64_t row, size_t limit,
		  struct entries *out)
{
	static const char sql[] = SELECT_VISIBLE " AND number > ?3 ORDER BY number LIMIT ?2";
	struct db *db = store_writer(store);

	return db ? fill_page(store, db_query(db, sql, "iii", viewer, (int64_t)limit, row), limit,
			      out)
		  : -EIO;
}

/* ?3 is the row to stay before, ?4 the kind, and ?5 what they have in common. */
#define SELECT_KIN(table, column)                                                                 \
	SELECT_VISIBLE " AND kind = ?4 AND number IN (SELECT number FROM " table " WHERE " column \
		       " = ?5 AND number < ?3 ORDER BY number DESC LIMIT 256)"                    \
		       " ORDER BY used DESC LIMIT ?2"

int catalog_kin(struct store *store, principal_id viewer, const struct kin *kin, size_t limit,
		struct entries *out)
{
	const char *kind = row_text(kin->label, "kind");
	struct db *db = &store->writer;
	int64_t most = (int64_t)limit;
	sqlite3_stmt *rows;

	if (!history_is_kept(store))
		return -EIO;
	if (kin->by == KIN_BY_KEY)
		rows = db_query(db, SELECT_KIN("entries", "key"), "iiitb", viewer, most, kin->row,
				kind, span_of(kin->key, DIGEST_SIZE));
	else if (kin->by == KIN_BY_ORIGIN)
		rows = db_query(db, SELECT_KIN("requests", "origin"), "iiiti", viewer, most,
				kin->row, kind, (int64_t)label_origin(kin->label));
	else
		rows = db_query(db, SELECT_KIN("entries", "name"), "iiitt", viewer, most, kin->row,
				kind, row_text(kin->label, "name"));
	return fill_page(store, rows, limit, out);
}

int catalog_match(struct store *store, principal_id viewer, const char *prefix, size_t limit,
		  struct entries *out)
{
	static const char sql[] = SELECT_VISIBLE " AND id BETWEEN ?3 AND ?4 LIMIT ?2";
	static const char digits[] = "0123456789abcdef";
	uint8_t low[DIGEST_SIZE] = { 0 }, high[DIGEST_SIZE];
	size_t len = strlen(prefix);

	if (len == 0 || len > (size_t)2 * DIGEST_SIZE)
		return -EINVAL;
	memset(high, 0xFF, sizeof(high));
	for (size_t i = 0; i < len; i++) {
		const char *digit = strchr(digits, tolower((unsigned char)prefix[i]));
		if (!digit)
			return -EINVAL;
		low[i / 2] |= (uint8_t)((digit - digits) << (i % 2 ? 0 : 4));
		high[i / 2] = low[i / 2] | (i % 2 ? 0 : 0x0F);
	}

	struct db *db = store_writer(store);
	if (!db)
		return -EIO;
	sqlite3_stmt *rows = db_query(db, sql, "iibb", viewer, (int64_t)limit,
				      span_of(low, sizeof(low)), span_of(high, sizeof(high)));
	return fill_page(store, rows, limit, out);
}

struct variant *catalog_read_head(struct store *store, const struct entry *entry)
{
	struct db *db = store_writer(store);
	struct variant *variant;

	if (!db)
		return NULL;
	store_read_variant(db, entry->key, entry->id, false, &variant);
	store_settle(store, db);
	return variant;
}

void catalog_discard(struct store *store, const struct entry *entry)
{
	struct db *db = store_writer(store);

	store->counters->values[COUNT_CORRUPT]++;
	if (!db)
		return;
	db_exec(db, "BEGIN IMMEDIATE");
	store_delete(store, span_of(entry->id, DIGEST_SIZE), DEPARTURE_DAMAGED);
	store_commit(store);
}

int catalog_read(struct store *store, const struct entry *entry, struct variant **out)
{
	struct db *db = store_writer(store);

	*out = NULL;
	if (!db)
		return -EIO;
	int r = store_read_variant(db, entry->key, entry->id, true, out);
	if (store_settle(store, db) < 0 || r == -ENOMEM)
		return -EIO;
	if (r == 0)
		(*out)->source = entry->source;
	else if (r == -EBADMSG)
		catalog_discard(store, entry);
	return r;
}

int catalog_remove(struct store *store, principal_id viewer, const struct entry *entry)
{
	struct db *db = store_writer(store);

	if (!db)
		return -EIO;
	db_exec(db, "BEGIN IMMEDIATE");
	if (viewer != PRINCIPAL_ANYONE &&
	    db_run(db, "SELECT 1 FROM viewers WHERE entry = ? AND uid != ? LIMIT 1", "ii",
		   entry->row, viewer))
		db_run(db, "DELETE FROM viewers WHERE entry = ? AND uid = ?", "ii", entry->row,
		       viewer);
	else
		store_delete(store, span_of(entry->id, DIGEST_SIZE), DEPARTURE_REMOVED);
	return store_commit(store);
}

int catalog_pin(struct store *store, const struct entry *entry, bool pinned)
{
	struct db *db = store_writer(store);

	if (!db)
		return -EIO;
	db_run(db, "UPDATE entries SET pinned = ? WHERE number = ?", "ii", (int64_t)pinned,
	       entry->row);
	return store_settle(store, db);
}

uint64_t catalog_pinned_bytes(struct store *store)
{
	struct db *db = store_writer(store);

	if (!db)
		return 0;
	int64_t bytes = db_run(db, "SELECT sum(size) FROM entries WHERE pinned = 1", "");
	return store_settle(store, db) == 0 ? (uint64_t)bytes : 0;
}

/* New files need no room for a WAL, and take no longer for a large store than for a small. */
int catalog_clear(struct store *store)
{
	if (!store_is_in_place(store))
		return -EIO;
	store_discard(store);
	store_flush(store, NULL, 0);
	return store->writer.handle ? 0 : -EIO;
}

bool catalog_check_file(struct store *store)
{
	uint64_t corrupt = store->counters->values[COUNT_CORRUPT];
	struct db *db = store_writer(store);

	if (db) {
		/* Cached pages would hide what has happened to the file since. */
		sqlite3_db_release_memory(db->handle);
		sqlite3_stmt *check = db_query(db, "PRAGMA integrity_check(1)", "");
		if (db_row(db, check) && strcmp(db_text(check, 0), "ok") != 0)
			store->damaged = true;
		store_settle(store, db);
		store_writer(store);
	}
	return store->counters->values[COUNT_CORRUPT] == corrupt;
}
