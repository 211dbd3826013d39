#include "daemon/store/summaries.h"

#include "daemon/entry/label.h"
#include "daemon/store/internal.h"

static bool has_table(const struct store *store)
{
	return store->migration_due_us == UINT64_MAX;
}

void summaries_add(struct store *store, int64_t row, const struct variant *variant)
{
	SCOPED(buf) name = { 0 };

	if (!has_table(store))
		return;
	label_append_name(&name, variant->label, blob_span(variant->result));
	db_run(&store->writer, "REPLACE INTO summaries VALUES (?, ?, ?)", "iti", row,
	       buf_text(&name), (int64_t)variant->compile_us);
}

static uint64_t take_from(const struct variant *variant, struct buf *name)
{
	label_append_name(name, variant->label, blob_span(variant->result));
	return variant->compile_us;
}

uint64_t summaries_get(struct store *store, const struct entry *entry, struct buf *name)
{
	struct db *db = &store->writer;
	struct variant *variant = NULL;
	sqlite3_stmt *row = NULL;
	uint64_t took = 0;

	if (entry->unstored)
		return take_from(entry->unstored, name);
	if (!db->handle)
		return 0;
	if (has_table(store))
		row = db_query(db, "SELECT name, took FROM summaries WHERE number = ?", "i",
			       entry->row);
	if (db_row(db, row)) {
		buf_append_text(name, db_text(row, 0));
		took = (uint64_t)sqlite3_column_int64(row, 1);
	} else if (store_read_variant(db, entry->key, entry->id, true, &variant) == 0) {
		took = take_from(variant, name);
		summaries_add(store, entry->row, variant);
	}
	store_settle(store, db);
	variant_unref(variant);
	return took;
}
