#include "daemon/store/db.h"

#include "daemon/util/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool note(struct db *db, int code)
{
	if (code != SQLITE_OK && code != SQLITE_DONE && code != SQLITE_ROW && !db->fault) {
		db->fault = code;
		snprintf(db->fault_text, sizeof(db->fault_text), "%s",
			 db->handle ? sqlite3_errmsg(db->handle) : sqlite3_errstr(code));
	}
	return !db->fault;
}

static int open_own_file(const char *path, int flags, int mode)
{
	int fd = open(path, flags, mode);
	struct stat st;

	if (fd < 0 || (fstat(fd, &st) == 0 && (!S_ISREG(st.st_mode) || (st.st_uid == geteuid() &&
									!(st.st_mode & S_IWOTH)))))
		return fd;
	close(fd);
	errno = EPERM;
	return -1;
}

void db_open_only_own_files(void)
{
	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

	vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_own_file);
}

void db_open(struct db *db, const char *path)
{
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;

	*db = (struct db){ 0 };
	if (!note(db, sqlite3_open_v2(path, &db->handle, flags, NULL)))
		return;
	sqlite3_extended_result_codes(db->handle, 1);
	sqlite3_busy_timeout(db->handle, 1000);
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

void db_close(struct db *db)
{
	table_deinit(&db->statements, finalize);
	sqlite3_close(db->handle);
	db->handle = NULL;
}

void db_exec(struct db *db, const char *sql)
{
	if (!db->fault)
		note(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static int bind_next(sqlite3_stmt *statement, int index, char type, va_list *args)
{
	if (type == 'i')
		return sqlite3_bind_int64(statement, index, va_arg(*args, int64_t));
	if (type == 't')
		return sqlite3_bind_text(statement, index, va_arg(*args, const char *), -1,
					 SQLITE_STATIC);
	struct span bytes = va_arg(*args, struct span);
	return sqlite3_bind_blob64(statement, index, bytes.len ? (const void *)bytes.data : "",
				   bytes.len, SQLITE_STATIC);
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...)
{
	sqlite3_stmt *statement = table_get(&db->statements, span_of_text(sql));
	va_list args;

	if (db->fault)
		return NULL;
	if (!statement) {
		if (!note(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL)))
			return NULL;
		must_succeed(table_add(&db->statements, span_of_text(sql), statement));
	}
	sqlite3_reset(statement);
	va_start(args, types);
	for (int i = 0; types[i]; i++)
		note(db, bind_next(statement, i + 1, types[i], &args));
	va_end(args);
	return db->fault ? NULL : statement;
}

bool db_row(struct db *db, sqlite3_stmt *statement)
{
	if (!statement || db->fault)
		return false;
	int code = sqlite3_step(statement);
	note(db, code);
	return code == SQLITE_ROW;
}

int64_t db_value(struct db *db, sqlite3_stmt *statement)
{
	if (!db_row(db, statement))
		return 0;
	int64_t value = sqlite3_column_int64(statement, 0);
	while (db_row(db, statement))
		;
	return value;
}

struct span db_blob(sqlite3_stmt *statement, int column)
{
	const void *data = sqlite3_column_blob(statement, column);

	return span_of(data, data ? (size_t)sqlite3_column_bytes(statement, column) : 0);
}

const char *db_text(sqlite3_stmt *statement, int column)
{
	const unsigned char *text = sqlite3_column_text(statement, column);

	return text ? (const char *)text : "";
}

const char *db_keep_text(struct arena *arena, sqlite3_stmt *statement, int column)
{
	return must(arena_text(arena, db_text(statement, column)));
}

bool db_fits(struct db *db, const char *sql)
{
	return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) != SQLITE_ERROR;
}

int db_settle(struct db *db)
{
	int fault = db->fault;
	size_t cursor = 0;

	for (sqlite3_stmt *statement; (statement = table_next(&db->statements, &cursor));)
		sqlite3_reset(statement);
	if (db->handle && !sqlite3_get_autocommit(db->handle))
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
	db->fault = 0;
	return fault;
}
