#include "daemon/util/digest.h"

#include <string.h>

/* The plain SHA-256 calls neither allocate nor fail, and they need no provider to be loaded. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

void digest_of(uint8_t digest[DIGEST_SIZE], struct span first, struct span second)
{
	SHA256_CTX context;

	SHA256_Init(&context);
	SHA256_Update(&context, first.data, first.len);
	SHA256_Update(&context, second.data, second.len);
	SHA256_Final(digest, &context);
}

uint64_t digest_start(const uint8_t digest[DIGEST_SIZE])
{
	uint64_t start;

	memcpy(&start, digest, sizeof(start));
	return start;
}

uint64_t short_digest_of(struct span first, struct span second)
{
	uint8_t digest[DIGEST_SIZE];

	digest_of(digest, first, second);
	return digest_start(digest);
}

struct digest_text digest_format(const uint8_t *digest)
{
	struct digest_text hex;

	hex_encode(hex.text, digest, digest ? DIGEST_SIZE : 0);
	return hex;
}
