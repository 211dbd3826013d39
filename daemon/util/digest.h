/* SHA-256. */
#ifndef CUBIND_DAEMON_UTIL_DIGEST_H
#define CUBIND_DAEMON_UTIL_DIGEST_H

#include "proto/trace.h"

/* SHA-256 of the two runs, one after the other. */
void digest_of(uint8_t digest[DIGEST_SIZE], struct span first, struct span second);
/* The first 64 bits of a digest. */
uint64_t digest_start(const uint8_t digest[DIGEST_SIZE]);
/* digest_of, and then digest_start. */
uint64_t short_digest_of(struct span first, struct span second);

struct digest_text {
	char text[2 * DIGEST_SIZE + 1];
};

/* In hex. NULL gives an empty text. */
struct digest_text digest_format(const uint8_t *digest);

#endif
