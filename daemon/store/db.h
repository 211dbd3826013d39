/*
 * One SQLite connection, with its prepared statements. The first error sticks in `fault`, and
 * later statements do nothing, so an operation runs straight through and looks once at the end.
 */
#ifndef CUBIND_DAEMON_STORE_DB_H
#define CUBIND_DAEMON_STORE_DB_H

#include "proto/util/arena.h"
#include "proto/util/table.h"

#include <sqlite3.h>

struct db {
	sqlite3 *handle; /* NULL when closed */
	struct table statements; /* by their text */
	int fault; /* an extended result code */
	char fault_text[256];
};

/* From now on, SQLite refuses a file that another user could have written. */
void db_open_only_own_files(void);
void db_open(struct db *db, const char *path);
void db_close(struct db *db);
/* For scripts and pragmas. */
void db_exec(struct db *db, const char *sql);

/*
 * Binds one argument for each letter of `types`: i for int64_t, b for struct span, t for text.
 * `sql` must be a literal. Arguments are borrowed until the rows are exhausted or db_settle.
 */
sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...);
/* Steps to the next row. Accepts NULL, which is what db_query gives after a fault. */
bool db_row(struct db *db, sqlite3_stmt *statement);
/* Steps through all the rows, and gives the first column of the first, or 0. */
int64_t db_value(struct db *db, sqlite3_stmt *statement);
/* db_query and then db_value: for a statement's effect, or its one number. */
#define db_run(db, ...) db_value(db, db_query(db, __VA_ARGS__))

struct span db_blob(sqlite3_stmt *statement, int column);
const char *db_text(sqlite3_stmt *statement, int column);
const char *db_keep_text(struct arena *arena, sqlite3_stmt *statement, int column);

/* False only if the statement does not fit the schema. Leaves no fault. */
bool db_fits(struct db *db, const char *sql);

/* Ends an operation: resets statements, rolls back what is open, and returns the fault. */
int db_settle(struct db *db);

#endif
