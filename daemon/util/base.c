#include "daemon/util/base.h"

/* The plain SHA-256 calls neither allocate nor fail, and they need no provider to be loaded. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void *must(void *pointer)
{
	if (!pointer) {
		log_error("out of memory");
		abort();
	}
	return pointer;
}

void must_succeed(int status)
{
	if (status < 0) {
		log_error("cannot go on: %s", strerror(-status));
		abort();
	}
}

void digest_of(uint8_t digest[DIGEST_SIZE], struct span first, struct span second)
{
	SHA256_CTX context;

	SHA256_Init(&context);
	SHA256_Update(&context, first.data, first.len);
	SHA256_Update(&context, second.data, second.len);
	SHA256_Final(digest, &context);
}

uint64_t short_digest_of(struct span first, struct span second)
{
	uint8_t digest[DIGEST_SIZE];
	uint64_t start;

	digest_of(digest, first, second);
	memcpy(&start, digest, sizeof(start));
	return start;
}

int64_t wall_clock_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

struct blob *blob_new(struct span bytes)
{
	struct blob *blob = malloc(sizeof(*blob) + bytes.len);

	if (!blob)
		return NULL;
	blob->refs = 1;
	blob->len = bytes.len;
	if (bytes.data)
		memcpy(blob->data, bytes.data, bytes.len);
	return blob;
}

struct blob *blob_ref(struct blob *blob)
{
	blob->refs++;
	return blob;
}

void blob_unref(struct blob *blob)
{
	if (blob && --blob->refs == 0)
		free(blob);
}

struct span blob_span(const struct blob *blob)
{
	return blob ? span_of(blob->data, blob->len) : span_of(NULL, 0);
}
