/* Answers the daemon's questions about files, with this process's own rights. */
#ifndef CUBIND_CLIENT_FS_VIEW_H
#define CUBIND_CLIENT_FS_VIEW_H

#include "client/fs/virtual.h"
#include "proto/trace.h"

/* A file system as a request sees it. Paths are the worker's. */
struct file_view {
	void (*stat)(struct file_view *view, const char *path, struct stamp *stamp);
	/* As `stat`, appending a regular file's contents to `out`. */
	void (*read)(struct file_view *view, const char *path, struct stamp *stamp,
		     struct buf *out);
	/* `stat` for many paths, or NULL if that is no faster. Returns false if it did nothing. */
	bool (*stat_many)(struct file_view *view, const char *const *paths, size_t count,
			  struct stamp *stamps);

	/* Behind the latest PATH_ODD: -EXDEV (see paths_to_real), -EFBIG, -EILSEQ or -errno. */
	int trouble;
	struct why why;
};

/* The real one. */
struct disk_view {
	struct file_view view;
	struct paths *paths;
	bool clean_text; /* pass contents through text_decode */
};

/* Whether the file could be written again from now on, and keep that stamp. */
bool stamp_is_recent(const struct stamp *stamp);
/* Whether any write to the open file after this call will change its stamp. It may flush it. */
bool stamp_shows_later_writes(int fd, const struct stamp *stamp);

void disk_view_init(struct disk_view *disk, struct paths *paths, bool clean_text);

#endif
