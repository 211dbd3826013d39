/*
 * The column `cause` holds an entry's source. Earlier releases leave it empty, also when they are
 * run on this store again. An entry whose request the history has kept was compiled here.
 */
#include "daemon/store/internal.h"

#include "daemon/store/summaries.h"
#include "proto/util/clock.h"

#define RETRY_US 60000000

/* The index is empty afterwards, so that the next start reads no entry. */
static const char fill_in_sources[] =
	"BEGIN IMMEDIATE;"
	"CREATE INDEX IF NOT EXISTS entries_without_source ON entries (number) WHERE cause = '';"
	"UPDATE entries SET cause = CASE WHEN EXISTS (SELECT 1 FROM requests"
	" WHERE requests.number = entries.number AND data IS NOT NULL)"
	" THEN 'compiled' ELSE 'unknown' END WHERE cause = '';" SUMMARIES_SCHEMA "COMMIT";

void store_migrate(struct store *store)
{
	if (!store->has_history || monotonic_us() < store->migration_due_us)
		return;
	db_exec(&store->writer, fill_in_sources);
	store->migration_due_us =
		store_settle(store, &store->writer) == 0 ? UINT64_MAX : monotonic_us() + RETRY_US;
}
