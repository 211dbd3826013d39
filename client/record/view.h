/*
 * The file system as a recorded call saw it. A path that the call never asked about, as when a new
 * arch takes another branch of an #if, is answered from the record's other calls, and failing that
 * from the disk.
 *
 * Nothing here can cause a wrong hit: the daemon stores a result with what it was told, and checks
 * that against the files of whoever asks later.
 */
#ifndef CUBIND_CLIENT_RECORD_VIEW_H
#define CUBIND_CLIENT_RECORD_VIEW_H

#include "client/record/read.h"
#include "compiler/toolkit.h"

/* What all of a record's calls know. Once made, any number of threads may read it. */
struct record_files {
	const struct record *record;
	struct table by_path;
	struct arena arena;
};

/* Returns 0 or -ENOMEM; deinit its arena either way. */
int record_files_init(struct record_files *files, const struct record *record);

/* Deinit its arena. */
struct record_view {
	struct file_view view;

	const struct record_files *files;
	const struct record_call *call;
	const struct toolkit *new_toolkit;
	struct paths *paths;
	struct table by_spelling;
	struct table by_path;
	struct table by_inode;
	bool inodes_taken;
	uint64_t identities;
	struct arena arena;
};

/* The headers of `new_toolkit`, unless it is NULL, come from the disk whatever the record has. */
void record_view_init(struct record_view *view, const struct record_files *files,
		      const struct record_call *call, const struct toolkit *new_toolkit,
		      struct paths *paths);

#endif
