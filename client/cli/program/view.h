/*
 * A program's surroundings as the daemon may ask about them. A file's contents are given as a
 * digest, since the toolchain is hundreds of megabytes. What is no file has a path that begins
 * with one of the questions in questions.h, and passes for a file whose contents are the answer.
 */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_VIEW_H
#define CUBIND_CLIENT_CLI_PROGRAM_VIEW_H

#include "client/cli/program/questions.h"
#include "client/fs/view.h"
#include "proto/util/table.h"

#include <sys/stat.h>

/* What was at a path when the program first came to it. */
struct observation {
	struct stamp stamp;
	bool has_digest; /* where the stamp could outlast a write */
	uint8_t digest[DIGEST_SIZE];
};

struct program_view {
	struct file_view view;
	const struct root_map *roots;
	/* Observations by path. Where things are otherwise now, the answer is PATH_ODD. */
	struct table expected;

	struct disk_view disk;
	struct paths no_paths;
	struct buf shown; /* a struct shown_file for each file whose stamp was given */
	struct table digests; /* by stamp: a file is often reached by several paths */
};

void program_view_init(struct program_view *view, const struct root_map *roots);
void program_view_deinit(struct program_view *view);

/* `path` is a question, or is absolute or virtual. With `whole`, a file's digest is taken too. */
void program_view_observe(struct program_view *view, const char *path, bool whole,
			  struct observation *out);
bool observation_equal(const struct observation *a, const struct observation *b);

/* Whether the daemon has been shown that file under another name than the virtual `path`. */
bool program_view_has_shown(const struct program_view *view, const struct stat *file,
			    const char *path);

#endif
