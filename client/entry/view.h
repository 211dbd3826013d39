/*
 * A client's surroundings as the daemon may ask about them. A file's contents are given as a
 * digest, since a toolchain is hundreds of megabytes. A path that does not begin with a slash is a
 * question, and passes for a file whose contents are the answer.
 */
#ifndef CUBIND_CLIENT_ENTRY_VIEW_H
#define CUBIND_CLIENT_ENTRY_VIEW_H

#include "client/entry/root_map.h"
#include "client/fs/view.h"
#include "proto/util/table.h"

#include <sys/stat.h>

/* What was at a path when the compiler first came to it. */
struct observation {
	struct stamp stamp;
	bool has_digest; /* where the stamp could outlast a write */
	uint8_t digest[DIGEST_SIZE];
};

struct entry_view {
	struct file_view view;
	/* Its owner sets these two. The second returns a path's kind, and for a file its digest. */
	bool (*hash_file)(int fd, uint8_t digest[DIGEST_SIZE]);
	enum path_kind (*answer)(struct entry_view *view, const char *question,
				 uint8_t digest[DIGEST_SIZE]);
	const struct root_map *roots;
	/* Observations by path. Where things are otherwise now, the answer is PATH_ODD. */
	struct table expected;

	struct disk_view disk;
	struct paths no_paths;
	struct buf shown; /* a struct shown_file for each file whose stamp was given */
	struct table digests; /* by stamp: a file is often reached by several paths */
};

/* Its tables live in the roots' arena. Deinit `shown`. */
void entry_view_init(struct entry_view *view, const struct root_map *roots);

/* `path` is a question, or is absolute or virtual. With `whole`, a file's digest is taken too. */
void entry_view_observe(struct entry_view *view, const char *path, bool whole,
			struct observation *out);
bool observation_equal(const struct observation *a, const struct observation *b);

/* Whether the daemon has been shown that file under another name than the virtual `path`. */
bool entry_view_has_shown(const struct entry_view *view, const struct stat *file, const char *path);

#endif
