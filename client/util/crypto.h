/* libcrypto, loaded at first need: doing so at every start would slow `cubinctl run`. */
#ifndef CUBIND_CLIENT_UTIL_CRYPTO_H
#define CUBIND_CLIENT_UTIL_CRYPTO_H

#include "proto/util/dynlib.h"
#include "proto/trace.h"

/* The plain SHA-256 calls need no provider, which takes milliseconds to set up. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#define CRYPTO_FUNCTIONS(X)            \
	X(SHA256_Init)                 \
	X(SHA256_Update)               \
	X(SHA256_Final)                \
	X(BIO_new)                     \
	X(BIO_new_file)                \
	X(PEM_read_bio_PUBKEY)         \
	X(EVP_PKEY_get_raw_public_key) \
	X(BIO_free)                    \
	X(BIO_ctrl)                    \
	X(BIO_s_secmem)                \
	X(EVP_PKEY_CTX_new_id)         \
	X(EVP_PKEY_CTX_free)           \
	X(EVP_PKEY_keygen_init)        \
	X(EVP_PKEY_keygen)             \
	X(EVP_PKEY_free)               \
	X(PEM_write_bio_PrivateKey)    \
	X(PEM_write_bio_PUBKEY)

struct crypto {
	CRYPTO_FUNCTIONS(LIBRARY_MEMBER)
};

/* Returns 0 or -ELIBACC. */
int crypto_load(struct why *why);
/* These need it loaded. */
const struct crypto *crypto_get(void);
void sha256_of(uint8_t digest[DIGEST_SIZE], struct span bytes);
/* Of all that is left in the file. Returns false if it cannot be read. */
bool sha256_of_file(int fd, uint8_t digest[DIGEST_SIZE]);

#endif
