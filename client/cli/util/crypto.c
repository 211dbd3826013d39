#include "client/cli/util/crypto.h"

#include "client/cli/util/cli.h"

#include <stdlib.h>

#if OPENSSL_VERSION_NUMBER >= 0x30000000L
#define CRYPTO_SONAME LIBRARY_SONAME("libcrypto", OPENSSL_SHLIB_VERSION)
#else
#define CRYPTO_SONAME "libcrypto.so." SHLIB_VERSION_NUMBER
#endif
#define CRYPTO_SYMBOL(function) LIBRARY_SYMBOL(functions, function)

const struct crypto *crypto_get(void)
{
	static struct crypto functions;
	static const struct library_symbol symbols[] = { CRYPTO_FUNCTIONS(CRYPTO_SYMBOL) };
	struct why why;

	if (!functions.SHA256 && library_load(CRYPTO_SONAME, symbols, COUNT_OF(symbols), &why) < 0)
		exit(cli_fail("this command cannot run: %s", why.text));
	return &functions;
}

void sha256_of(uint8_t digest[DIGEST_SIZE], struct span bytes)
{
	crypto_get()->SHA256(bytes.data, bytes.len, digest);
}
