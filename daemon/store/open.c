/*
 * The store's files: opening them, noticing that they are damaged, and starting afresh.
 *
 * SQLite drops the tail of a damaged WAL without a word, and takes a missing database for a new
 * one. So each commit that adds or removes entries raises a serial number, which is also written
 * to a file of its own; a database that is behind that file has lost something.
 */
#include "daemon/store/internal.h"

#include "daemon/util/alloc.h"
#include "proto/util/io.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_VERSION 1
#define APPLICATION_ID 0x43554244 /* "CUBD" */
#define SET_ASIDE_SECONDS 86400

#define TEXT_OF(number) #number
#define NUMBER(number) TEXT_OF(number)

/* Large values are in a table of their own, so that noting a hit rewrites a short row. */
static const char schema[] =
	"BEGIN IMMEDIATE;"
	"CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL UNIQUE,"
	" key BLOB NOT NULL, kind TEXT, name TEXT, arch TEXT, cause TEXT, size INTEGER,"
	" hits INTEGER, created INTEGER, used INTEGER, pinned INTEGER, failed INTEGER);"
	"CREATE INDEX entries_by_key ON entries (key);"
	"CREATE INDEX entries_by_use ON entries (pinned, used);"
	"CREATE TABLE blobs (number INTEGER PRIMARY KEY, checksum BLOB, data BLOB);"
	"CREATE TABLE viewers (entry INTEGER, uid INTEGER, PRIMARY KEY (entry, uid)) WITHOUT ROWID;"
	"CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;"
	"CREATE TABLE totals (entries INTEGER, bytes INTEGER, serial INTEGER);"
	"INSERT INTO totals VALUES (0, 0, 0);"
	"CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN"
	" UPDATE totals SET entries = entries + 1, bytes = bytes + new.size; END;"
	"CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN"
	" UPDATE totals SET entries = entries - 1, bytes = bytes - old.size;"
	" DELETE FROM blobs WHERE number IN (2 * old.number, 2 * old.number + 1);"
	" DELETE FROM viewers WHERE entry = old.number; END;"
	"PRAGMA application_id = " NUMBER(APPLICATION_ID) ";"
							  "PRAGMA user_version = " NUMBER(
								  FORMAT_VERSION) ";"
										  "COMMIT";

struct file_path {
	char text[PATH_MAX + 32];
};

static struct file_path path_of(const struct store *store, const char *suffix)
{
	struct file_path path;

	snprintf(path.text, sizeof(path.text), "%s/store.db%s", store->dir, suffix);
	return path;
}

static ino_t inode_of(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 ? st.st_ino : 0;
}

/* Read from the header itself, since even opening a database can write beside it. */
static uint32_t version_in_header(const struct store *store)
{
	SCOPED_FD fd = open(path_of(store, "").text, O_RDONLY | O_CLOEXEC);
	uint32_t words[18];
	bool ours = fd >= 0 && read(fd, words, sizeof(words)) == sizeof(words) &&
		    memcmp(words, "SQLite format 3", 16) == 0 &&
		    be32toh(words[17]) == APPLICATION_ID;

	return ours ? be32toh(words[15]) : 0;
}

static void close_files(struct store *store, bool checkpoint)
{
	if (store->writer.handle && !checkpoint)
		sqlite3_db_config(store->writer.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	pthread_mutex_lock(&store->reader_lock);
	db_close(&store->reader);
	pthread_mutex_unlock(&store->reader_lock);
	db_close(&store->writer);
	io_close(&store->serial_fd);
	store->serial_fd = -1;
}

static bool has_our_tables(struct db *db)
{
	return db_fits(db, "SELECT number, id, key, kind, name, arch, cause, size, hits, created,"
			   " used, pinned, failed FROM entries LIMIT 0;"
			   "SELECT number, checksum, data FROM blobs LIMIT 0;"
			   "SELECT entry, uid FROM viewers LIMIT 0;"
			   "SELECT name, value FROM counters LIMIT 0;"
			   "SELECT entries, bytes, serial FROM totals LIMIT 0");
}

static bool means_damage(struct db *db, int fault)
{
	int primary = fault & 0xFF;

	/* SQLite's general error also stands for much that leaves the file sound. */
	if (primary == SQLITE_ERROR)
		return !has_our_tables(db);
	return primary == SQLITE_CORRUPT || primary == SQLITE_NOTADB ||
	       primary == SQLITE_CONSTRAINT || primary == SQLITE_MISMATCH ||
	       fault == SQLITE_IOERR_SHORT_READ || fault == SQLITE_READONLY_DBMOVED;
}

int store_settle(struct store *store, struct db *db)
{
	int fault = db_settle(db);
	bool writer = db == &store->writer;

	if (writer && store->has_history && (fault & 0xFF) == SQLITE_ERROR)
		history_open(store);
	if (means_damage(db, fault)) {
		if (!atomic_exchange(&store->damaged, true))
			log_error("the store is damaged: %s", db->fault_text);
	} else if (fault && !(writer && store->complained)) {
		store->counters->values[COUNT_STORE_ERRORS]++;
		log_warn("cannot %s the store in %s: %s; compiles go on", writer ? "write" : "read",
			 store->dir, db->fault_text);
		if (writer)
			store->complained = true;
	}
	return fault ? -EIO : 0;
}

static void write_serial(struct store *store, int64_t serial)
{
	/* A number that could not be written is an older one, which raises no alarm. */
	if (pwrite(store->serial_fd, &serial, sizeof(serial), 0) < 0)
		return;
}

int store_commit(struct store *store)
{
	struct db *db = &store->writer;

	db_run(db, "UPDATE totals SET serial = serial + 1", "");
	int64_t serial = db_run(db, "SELECT serial FROM totals", "");
	db_exec(db, "COMMIT");
	int r = store_settle(store, db);
	if (r == 0) {
		write_serial(store, serial);
		store->complained = false;
	}
	return r;
}

static void configure_writer(struct store *store)
{
	/* The WAL is part of what the store takes on disk, so it scales with the cap. */
	uint64_t pages = store->max_size / 16 / STORE_PAGE_SIZE;
	char pragmas[512];

	pages = pages < 8 ? 8 : pages > 1000 ? 1000 : pages;
	snprintf(pragmas, sizeof(pragmas),
		 "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = "
		 "WAL;"
		 "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA temp_store = "
		 "MEMORY;"
		 "PRAGMA cell_size_check = ON; PRAGMA wal_autocheckpoint = %u;"
		 "PRAGMA journal_size_limit = %u",
		 STORE_PAGE_SIZE, (unsigned)pages, (unsigned)pages * STORE_PAGE_SIZE);
	db_exec(&store->writer, pragmas);
}

static void check_serial(struct store *store)
{
	struct db *db = &store->writer;
	int64_t serial = db_run(db, "SELECT serial FROM totals", "");
	int64_t expected = 0;

	store->serial_fd = open(path_of(store, "-serial").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (db->fault || read(store->serial_fd, &expected, sizeof(expected)) != sizeof(expected) ||
	    serial >= expected)
		return;

	sqlite3_stmt *check = db_query(db, "PRAGMA quick_check(1)", "");
	if (db_row(db, check) && strcmp(db_text(check, 0), "ok") == 0) {
		log_warn("the store has lost its latest entries; they will be compiled again");
		store->counters->values[COUNT_CORRUPT]++;
		write_serial(store, serial);
	} else {
		store->damaged = true;
	}
}

static void load_counters(struct store *store)
{
	struct db *db = &store->writer;

	for (enum counter each = 0; each < COUNTER_COUNT; each++) {
		store->saved_counters[each] =
			(uint64_t)db_run(db, "SELECT value FROM counters WHERE name = ?", "t",
					 counter_name(each).text);
		if (!store->counters_loaded)
			store->counters->values[each] += store->saved_counters[each];
	}
	store->counters_loaded |= !db->fault;
}

/* Only the write queue opens and closes it, so that may look at its handle without the lock. */
static void open_reader(struct store *store)
{
	pthread_mutex_lock(&store->reader_lock);
	db_open(&store->reader, path_of(store, "").text);
	db_exec(&store->reader, "PRAGMA cell_size_check = ON; PRAGMA query_only = ON");
	if (db_settle(&store->reader))
		db_close(&store->reader);
	pthread_mutex_unlock(&store->reader_lock);
	if (!store->reader.handle && !store->reader_failed) {
		store->counters->values[COUNT_STORE_ERRORS]++;
		log_warn("cannot read the store in %s: %s; compiles go on", store->dir,
			 store->reader.fault_text);
	}
	store->reader_failed = !store->reader.handle;
}

/* Returns the format's version, which is above ours if the store was left alone. */
static int64_t open_files(struct store *store)
{
	struct db *db = &store->writer;
	int64_t version = version_in_header(store);

	if (version > FORMAT_VERSION)
		return version;
	db_open(db, path_of(store, "").text);
	version = db_run(db, "PRAGMA user_version", "");
	int64_t application = db_run(db, "PRAGMA application_id", "");
	if (version > FORMAT_VERSION && application == APPLICATION_ID) {
		close_files(store, false);
		return version;
	}
	configure_writer(store);
	if (version == 0)
		db_exec(db, schema);
	check_serial(store);
	db_exec(db, "BEGIN");
	load_counters(store);
	db_exec(db, "COMMIT");
	history_open(store);
	store->migration_due_us = 0;
	if (store_settle(store, db) < 0 || store->damaged) {
		close_files(store, false);
		return FORMAT_VERSION;
	}

	store->inodes[0] = inode_of(path_of(store, "").text);
	store->inodes[1] = inode_of(path_of(store, "-wal").text);
	open_reader(store);
	return FORMAT_VERSION;
}

static void remove_files(struct store *store)
{
	static const char *const suffixes[] = { "-serial", "-wal", "-shm", "-journal", "" };

	for (size_t i = 0; i < COUNT_OF(suffixes); i++)
		unlink(path_of(store, suffixes[i]).text);
	store->losses.all = true;
	store->damaged = false;
}

void store_discard(struct store *store)
{
	close_files(store, false);
	unlink(path_of(store, ".damaged").text);
	remove_files(store);
	open_files(store);
}

static void set_aside(struct store *store)
{
	struct file_path aside = path_of(store, ".damaged");

	close_files(store, false);
	if (rename(path_of(store, "").text, aside.text) == 0)
		log_warn("the damaged store is set aside as %s; starting afresh", aside.text);
	remove_files(store);
	store->counters->values[COUNT_CORRUPT]++;
}

bool store_is_in_place(const struct store *store)
{
	return inode_of(store->dir) == store->dir_inode;
}

struct db *store_writer(struct store *store)
{
	if (!store_is_in_place(store))
		return NULL;
	if (store->writer.handle && !store->damaged &&
	    (inode_of(path_of(store, "").text) != store->inodes[0] ||
	     inode_of(path_of(store, "-wal").text) != store->inodes[1])) {
		log_warn("the store's files were deleted or replaced");
		store->damaged = true;
	}
	if (!store->writer.handle && !store->damaged)
		open_files(store);
	if (store->damaged) {
		set_aside(store);
		open_files(store);
	}
	if (!store->writer.handle)
		return NULL;
	if (!store->reader.handle)
		open_reader(store);
	history_add_tables(store);
	store_migrate(store);
	return &store->writer;
}

/* It is kept a while for whoever wants to look, but it must not double the disk use for good. */
static void expire_set_aside(const struct store *store)
{
	struct file_path aside = path_of(store, ".damaged");
	struct stat st;

	if (stat(aside.text, &st) == 0 && st.st_ctime + SET_ASIDE_SECONDS < time(NULL))
		unlink(aside.text);
}

int store_open(struct store **out, const char *dir, uint64_t max_size, struct counters *counters,
	       struct why *why)
{
	struct store *store = must(calloc(1, sizeof(*store)));

	*out = NULL;
	snprintf(store->dir, sizeof(store->dir), "%s", dir);
	store->dir_inode = inode_of(store->dir);
	store->max_size = max_size;
	store->counters = counters;
	store->serial_fd = -1;
	pthread_mutex_init(&store->reader_lock, NULL);

	int64_t version = open_files(store);
	if (version > FORMAT_VERSION) {
		store_close(store);
		return why_set(
			why, -EPROTO,
			"the store in %s has format version %d, newer than this cubind's %d; "
			"upgrade cubind or use another directory",
			dir, (int)version, FORMAT_VERSION);
	}
	expire_set_aside(store);
	if (store->damaged)
		store_writer(store);
	*out = store;
	return 0;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	close_files(store, !store->damaged);
	pthread_mutex_destroy(&store->reader_lock);
	buf_deinit(&store->damaged_ids);
	buf_deinit(&store->losses.names);
	free(store);
}
