/* What every part of the daemon uses: its log, small allocations, SHA-256, and shared bytes. */
#ifndef CUBIND_DAEMON_UTIL_BASE_H
#define CUBIND_DAEMON_UTIL_BASE_H

#include "daemon/util/log.h"
#include "proto/trace.h"

/*
 * For allocations whose size no client chooses. A daemon that cannot have those ends itself,
 * which its clients survive; large buffers are checked where they are made.
 */
void *must(void *pointer) __attribute__((returns_nonnull));
void must_succeed(int status);

/* SHA-256 of the two runs, one after the other. */
void digest_of(uint8_t digest[DIGEST_SIZE], struct span first, struct span second);
/* The first 64 bits of the same. */
uint64_t short_digest_of(struct span first, struct span second);

/* Microseconds since 1970. */
int64_t wall_clock_us(void);

/* Bytes that never change once shared. The count is atomic, so any thread may hold one. */
struct blob {
	_Atomic unsigned refs;
	size_t len;
	uint8_t data[];
};

/* Copies `bytes`, or leaves the room unset if bytes.data is NULL. NULL if memory runs out. */
struct blob *blob_new(struct span bytes);
struct blob *blob_ref(struct blob *blob);
/* These accept NULL. */
void blob_unref(struct blob *blob);
struct span blob_span(const struct blob *blob);

#endif
