/*
 * The Ed25519 key that this daemon signs with, and those that it trusts. Any thread may use them.
 * A keyring never changes: when the keys are read again it gets a successor.
 */
#ifndef CUBIND_DAEMON_ENTRY_KEYRING_H
#define CUBIND_DAEMON_ENTRY_KEYRING_H

#include "proto/util/bytes.h"
#include "proto/util/why.h"

#define PUBLIC_KEY_SIZE 32
#define SIGNATURE_SIZE 64

/* All zero is a keyring with no keys. */
struct keyring {
	struct evp_pkey_st *secret; /* or NULL */
	uint8_t signer[PUBLIC_KEY_SIZE]; /* the secret key's public half; or zeros */
	struct buf trusted; /* public keys, end to end */
	bool has_key_files; /* of trusted keys, even if they now hold none */
	bool serves_others; /* then what a client made is taken only with a trusted signature */
	struct keyring *_Atomic successor;
};

/* These read PEM files, and return 0 or -errno. A file of public keys may hold several. */
int keyring_load_secret(struct keyring *keyring, const char *path, struct why *why);
int keyring_load_trusted(struct keyring *keyring, const char *path, struct why *why);
/* With its successors. */
void keyring_deinit(struct keyring *keyring);

/* Takes over `fresh`. */
void keyring_succeed(struct keyring *keyring, const struct keyring *fresh);
/* What each operation begins with. */
const struct keyring *keyring_latest(const struct keyring *keyring);

/* If not, an entry is taken on the word of whoever names its bundle. */
static inline bool keyring_demands_signature(const struct keyring *keyring)
{
	return keyring->has_key_files || keyring->trusted.len;
}

bool keyring_trusts(const struct keyring *keyring, const uint8_t signer[PUBLIC_KEY_SIZE]);
/* There must be a secret key. False if libcrypto fails. */
bool keyring_sign(const struct keyring *keyring, struct span message,
		  uint8_t signature[SIGNATURE_SIZE]);
bool signature_holds(const uint8_t signer[PUBLIC_KEY_SIZE], struct span message,
		     const uint8_t signature[SIGNATURE_SIZE]);

#endif
