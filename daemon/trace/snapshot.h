/* What one client said of its files during one compile, so that it can be asked again once gone. */
#ifndef CUBIND_DAEMON_TRACE_SNAPSHOT_H
#define CUBIND_DAEMON_TRACE_SNAPSHOT_H

#include "proto/util/arena.h"
#include "proto/util/table.h"
#include "proto/trace.h"

/* All zero is an empty one. */
struct snapshot {
	struct table files; /* by path */
	struct arena arena;
	size_t bytes;
};

void snapshot_deinit(struct snapshot *snapshot);

/* `contents.data` is NULL unless they were read. Past a limit, nothing more is noted. */
void snapshot_note(struct snapshot *snapshot, const char *path, const struct stamp *stamp,
		   struct span contents);

/* Its `size` is that of the contents read. An unknown path is PATH_ODD. */
const struct stamp *snapshot_stamp(const struct snapshot *snapshot, const char *path);

/* Steps through the contents, each with a NUL after it: start with *cursor = 0. */
bool snapshot_next(const struct snapshot *snapshot, size_t *cursor, struct span *contents);

/* Appends the frame with which a client would answer a MSG_STAT or MSG_READ. */
void snapshot_answer(const struct snapshot *snapshot, const struct field *question,
		     struct buf *out);

#endif
