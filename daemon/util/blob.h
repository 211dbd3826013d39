/* Bytes that never change once shared. The count is atomic, so any thread may hold one. */
#ifndef CUBIND_DAEMON_UTIL_BLOB_H
#define CUBIND_DAEMON_UTIL_BLOB_H

#include "proto/util/bytes.h"

struct blob {
	_Atomic unsigned refs;
	size_t len;
	uint8_t *data;
	void *adopted; /* the allocation that `data` lies in, unless that follows this struct */
};

/* Copies `bytes`, or leaves the room unset if bytes.data is NULL. NULL if memory runs out. */
struct blob *blob_new(struct span bytes);
/* Takes over the buf, inside which `bytes` lie; or copies them, if it is empty. */
struct blob *blob_adopt(struct buf *holder, struct span bytes);
/* From one zstd frame, of at most `limit` bytes unpacked. Returns 0, -EBADMSG or -ENOMEM. */
int blob_decompress(struct blob **out, struct span packed, size_t limit);
/* These accept NULL. */
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
struct span blob_span(const struct blob *blob);

#endif
