/*
 * Under `cubinctl run --record`, every process of the command leaves its requests in the spool: the
 * directory that CUBIND_RECORD names. cubinctl makes a record of it afterwards.
 *
 * The spool has a file for each distinct call, and one for each distinct header, which is named by
 * its digest. Each appears whole, by a rename, so processes need no lock and may die at any time.
 */
#ifndef CUBIND_CLIENT_CACHE_RECORDER_H
#define CUBIND_CLIENT_CACHE_RECORDER_H

#include "client/cache/resolve.h"

#define RECORD_VARIABLE "CUBIND_RECORD"
#define SPOOL_CALL "call-"
#define SPOOL_HEADER "header-"
#define SPOOL_ENTRY "entry-"
#define SPOOL_LOST "lost" /* exists if something could not be written */

/* The fields of a call. Those of a record are part of its format: see docs/formats.md. */
enum call_tag {
	CALL_TAG_REQUEST = 1, /* with the caller's own paths, compiler id and working directory */
	CALL_TAG_LIBRARY = 2,
	CALL_TAG_RELEASE = 3, /* the compiler's: 100 * major + minor */
	CALL_TAG_FLAGS = 4, /* enum call_flag */
	CALL_TAG_FILES = 5, /* a trace with the caller's own paths */
	CALL_TAG_MICROS = 6, /* what the compiler took */
	CALL_TAG_OBSTACLE = 7, /* why the call cannot be cached; the request is then only a name */
	/* In records only. */
	CALL_TAG_FEED = 8, /* struct record_feed */
	CALL_TAG_TOOLKIT_DIR = 9, /* struct record_toolkit_dir */
	CALL_TAG_DEFAULT_INCLUDES = 10, /* how many of the last options libcubind added */
	CALL_TAG_IDENTITY = 11, /* text that is the same when the same call is recorded again */
	/* In the spool only. */
	CALL_TAG_TIME = 64, /* nanoseconds since 1970 */
	CALL_TAG_RESULT = 65,
};

/* The fields that name a client-made entry. */
enum entry_tag {
	ENTRY_TAG_NAME = 1, /* its key and id, as in TAG_ENTRY */
	ENTRY_TAG_COMPILER = 2, /* for people, as is the next */
	ENTRY_TAG_INPUT = 3,
	ENTRY_TAG_COMMAND = 4, /* enum command_tag; without it, the entry cannot be made again */
	ENTRY_TAG_OPTIONAL = 5, /* empty; a prewarmed cache may lack the entry */
};

enum command_tag {
	COMMAND_TAG_PROGRAM = 1,
	COMMAND_TAG_ARGUMENT = 2, /* repeated, from argv[0] on */
	COMMAND_TAG_CWD = 3,
	COMMAND_TAG_VARIABLE = 4, /* repeated: NAME=VALUE, or NAME if the value may be a secret */
	COMMAND_TAG_CONDITION = 5, /* repeated: the digest of an answer, then its question */
	COMMAND_TAG_FILE = 6, /* repeated: enum file_tag */
	COMMAND_TAG_MICROS = 7,
	COMMAND_TAG_STATUS = 8,
};

enum file_tag {
	FILE_TAG_PATH = 1,
	FILE_TAG_MODE = 2, /* as in struct stat */
	FILE_TAG_TARGET = 3, /* of a link */
	FILE_TAG_DIGEST = 4, /* names a blob */
	FILE_TAG_SIZE = 5,
	FILE_TAG_TIME = 6, /* of its last change, in seconds since 1970 */
	FILE_TAG_INSTALLED = 7, /* 1 if a file that the disk has there is to be used instead */
};

enum call_flag {
	CALL_REAL_PATHS = 1 << 0,
	CALL_CLEAN_TEXT = 1 << 1,
	CALL_REFUSED = 1 << 2, /* the compiler gave an error */
	CALL_TEMPORARY_NAME = 1 << 3,
};

/* On an error these only leave SPOOL_LOST. `served` has a trace, whose files are in `disk`. */
void recorder_add_served(const char *spool, const struct cache_call *call,
			 const struct request *canonical, const struct rpc_reply *served,
			 struct disk_view *disk);
/* `command` has the fields of its command, whose files must have been added; or none. */
void recorder_add_entry(const char *spool, const struct compiler *compiler, const char *input,
			struct span entry, const struct buf *command, bool is_optional);
void recorder_add_file(const char *spool, const uint8_t *digest, struct span contents);
bool recorder_has_entry(const char *spool, struct span entry);
/* For a call that went past the cache. Its headers are unknown. */
void recorder_add_refused(const char *spool, const struct cache_call *call,
			  const struct refusal *refusal);

#endif
