/* SHA-256. */
#ifndef CUBIND_DAEMON_UTIL_DIGEST_H
#define CUBIND_DAEMON_UTIL_DIGEST_H

#include "proto/trace.h"

/* SHA-256 of the two runs, one after the other. */
void digest_of(uint8_t digest[DIGEST_SIZE], struct span first, struct span second);
/* The first 64 bits of the same. */
uint64_t short_digest_of(struct span first, struct span second);

#endif
