/*
 * Each entry's name for people and its compile time, so that a listing reads no result. The table
 * is an addition to format 1: an entry that an earlier release stored gets its row when it is first
 * listed. All of this belongs on the write queue.
 */
#ifndef CUBIND_DAEMON_STORE_SUMMARIES_H
#define CUBIND_DAEMON_STORE_SUMMARIES_H

#include "daemon/store/catalog.h"

/* Part of the store's migration. */
#define SUMMARIES_SCHEMA                                                               \
	"CREATE TABLE IF NOT EXISTS summaries (number INTEGER PRIMARY KEY, name TEXT," \
	" took INTEGER);"                                                              \
	"CREATE TRIGGER IF NOT EXISTS summary_removed AFTER DELETE ON entries BEGIN"   \
	" DELETE FROM summaries WHERE number = old.number; END;"

/* Within a transaction, after the entry is added. The variant needs its result. */
void summaries_add(struct store *store, int64_t row, const struct variant *variant);

/* Appends the name, and returns the time in microseconds; for a damaged entry, nothing and 0. */
uint64_t summaries_get(struct store *store, const struct entry *entry, struct buf *name);

#endif
