/*
 * A trace lists, in order, each path that a compile asked about and what was there. A stamp is a
 * client's short account of what is at a path now.
 */
#ifndef CUBIND_PROTO_TRACE_H
#define CUBIND_PROTO_TRACE_H

#include "proto/field.h"

#define DIGEST_SIZE 32

enum path_kind {
	PATH_ABSENT = 1,
	PATH_DIRECTORY = 2,
	PATH_FILE = 3,
	/* In traces only: a regular file that was looked at and not read. */
	PATH_UNREAD = 4,
	/* A directory on the way may not be searched. */
	PATH_DENIED = 5,
	/* In stamps only: a FIFO, a device, an unreadable or changing file. Nothing is cached. */
	PATH_ODD = 6,
};

enum stamp_flag {
	STAMP_UNSETTLED = 1 << 0, /* the file could change again and keep this stamp */
	STAMP_MOUNT_REUSABLE = 1 << 1, /* another mount may get the same `mount` later */
	STAMP_CLEANED = 1 << 2, /* the client converts the text's encoding as it reads */
	STAMP_DIGESTED = 1 << 3, /* the client gives a digest in place of the contents */
};

/* Has no padding, and travels as it lies. */
struct stamp {
	uint32_t kind;
	uint32_t flags;
	uint64_t device; /* with the inode, tells which paths are one file */
	uint64_t inode;
	uint64_t mount;
	uint64_t size;
	uint64_t mtime_ns;
	uint64_t ctime_ns;
};
_Static_assert(sizeof(struct stamp) == 56, "the wire format fixes the layout");

struct trace_step {
	const char *path;
	const uint8_t *digest; /* SHA-256 of a PATH_FILE's contents, else NULL */
	enum path_kind kind;
	uint32_t same_as; /* the first step that met this file or directory; else itself */
};

struct trace {
	struct trace_step *steps;
	size_t count;
};

void trace_put_step(struct buf *out, const struct trace_step *step);

/* The steps point into `bytes`. Returns 0, -EBADMSG or -ENOMEM. */
int trace_decode(struct trace *trace, struct span bytes);
void trace_deinit(struct trace *trace);

/* Whether it has the contents of a file below that virtual root. */
bool trace_reads_under(const struct trace *trace, size_t root);

/* The device and inode, as a key. */
struct span stamp_identity(const struct stamp *stamp);

/* Splits a TAG_FILE value. Returns false if it is malformed. */
bool stamp_split(struct span file, struct stamp *stamp, struct span *contents);

#endif
