#include "client/util/crypto.h"

#include <assert.h>
#include <unistd.h>

#if OPENSSL_VERSION_NUMBER >= 0x30000000L
#define CRYPTO_SONAME LIBRARY_SONAME("libcrypto", OPENSSL_SHLIB_VERSION)
#else
#define CRYPTO_SONAME "libcrypto.so." SHLIB_VERSION_NUMBER
#endif
#define CRYPTO_SYMBOL(function) LIBRARY_SYMBOL(functions, function)

static struct crypto functions;

int crypto_load(struct why *why)
{
	static const struct library_symbol symbols[] = { CRYPTO_FUNCTIONS(CRYPTO_SYMBOL) };

	return functions.SHA256_Init ? 0
				     : library_load(CRYPTO_SONAME, symbols, COUNT_OF(symbols), why);
}

const struct crypto *crypto_get(void)
{
	assert(functions.SHA256_Init);
	return &functions;
}

void sha256_of(uint8_t digest[DIGEST_SIZE], struct span bytes)
{
	SHA256_CTX context;

	crypto_get()->SHA256_Init(&context);
	functions.SHA256_Update(&context, bytes.data, bytes.len);
	functions.SHA256_Final(digest, &context);
}

bool sha256_of_file(int fd, uint8_t digest[DIGEST_SIZE])
{
	uint8_t block[128 << 10];
	SHA256_CTX context;
	ssize_t got;

	crypto_get()->SHA256_Init(&context);
	while ((got = read(fd, block, sizeof(block))) > 0)
		functions.SHA256_Update(&context, block, (size_t)got);
	functions.SHA256_Final(digest, &context);
	return got == 0;
}
