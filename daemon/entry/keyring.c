#include "daemon/entry/keyring.h"

#include "daemon/util/alloc.h"
#include "proto/limits.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

/* Given no passphrase at all, libcrypto would ask the terminal for one. */
#define NO_PASSPHRASE ((void *)"")

struct pem {
	struct buf text;
	BIO *bio;
};

static bool public_half(EVP_PKEY *key, uint8_t out[PUBLIC_KEY_SIZE])
{
	size_t len = PUBLIC_KEY_SIZE;

	return key && EVP_PKEY_id(key) == EVP_PKEY_ED25519 &&
	       EVP_PKEY_get_raw_public_key(key, out, &len) == 1;
}

/* Deinit it either way. */
static int pem_open(struct pem *pem, const char *path, struct why *why)
{
	int r = buf_read_file(&pem->text, path, MIB);

	if (r == 0 && buf_text(&pem->text))
		pem->bio = BIO_new_mem_buf(pem->text.data, (int)pem->text.len);
	if (!pem->bio)
		return why_set(why, -EIO, "cannot read the key %s: %s", path,
			       strerror(r ? -r : ENOMEM));
	return 0;
}

static void pem_deinit(struct pem *pem)
{
	BIO_free(pem->bio);
	if (pem->text.len)
		OPENSSL_cleanse(pem->text.data, pem->text.len);
	buf_deinit(&pem->text);
	ERR_clear_error();
}

int keyring_load_secret(struct keyring *keyring, const char *path, struct why *why)
{
	SCOPED(pem) pem = { 0 };

	if (pem_open(&pem, path, why) < 0)
		return -EIO;
	keyring->secret = PEM_read_bio_PrivateKey(pem.bio, NULL, NULL, NO_PASSPHRASE);
	if (public_half(keyring->secret, keyring->signer))
		return 0;
	EVP_PKEY_free(keyring->secret);
	keyring->secret = NULL;
	return why_set(why, -EINVAL,
		       "%s is not a secret Ed25519 key without a passphrase, such as the .key "
		       "file of `cubinctl keygen`",
		       path);
}

int keyring_load_trusted(struct keyring *keyring, const char *path, struct why *why)
{
	SCOPED(pem) pem = { 0 };
	uint8_t public[PUBLIC_KEY_SIZE];
	size_t blocks = 0, keys = 0;

	keyring->has_key_files = true;
	if (pem_open(&pem, path, why) < 0)
		return -EIO;
	const char *text = buf_text(&pem.text);
	for (const char *at = text; (at = strstr(at, "-----BEGIN ")); at++)
		blocks++;
	/* libcrypto would derive a public key from a secret one, which must not be handed round. */
	for (bool good = !strstr(text, "PRIVATE KEY"); good; keys += good) {
		EVP_PKEY *key = PEM_read_bio_PUBKEY(pem.bio, NULL, NULL, NO_PASSPHRASE);
		good = public_half(key, public);
		if (good)
			buf_append(&keyring->trusted, public, sizeof(public));
		EVP_PKEY_free(key);
	}
	bool is_blank = !text[strspn(text, " \t\r\n")];
	if ((keys || is_blank) && keys == blocks && !keyring->trusted.failed)
		return 0;
	return why_set(why, -EINVAL,
		       "%s must hold only public Ed25519 keys, as the .pub file of `cubinctl "
		       "keygen` does",
		       path);
}

void keyring_deinit(struct keyring *keyring)
{
	if (keyring->successor)
		keyring_deinit(keyring->successor);
	free(keyring->successor);
	EVP_PKEY_free(keyring->secret);
	buf_deinit(&keyring->trusted);
	*keyring = (struct keyring){ 0 };
}

void keyring_succeed(struct keyring *keyring, const struct keyring *fresh)
{
	while (keyring->successor)
		keyring = keyring->successor;
	keyring->successor = memcpy(must(malloc(sizeof(*fresh))), fresh, sizeof(*fresh));
}

const struct keyring *keyring_latest(const struct keyring *keyring)
{
	while (keyring->successor)
		keyring = keyring->successor;
	return keyring;
}

bool keyring_trusts(const struct keyring *keyring, const uint8_t signer[PUBLIC_KEY_SIZE])
{
	for (size_t at = 0; at < keyring->trusted.len; at += PUBLIC_KEY_SIZE)
		if (memcmp(keyring->trusted.data + at, signer, PUBLIC_KEY_SIZE) == 0)
			return true;
	return false;
}

bool keyring_sign(const struct keyring *keyring, struct span message,
		  uint8_t signature[SIGNATURE_SIZE])
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t len = SIGNATURE_SIZE;
	bool done = context &&
		    EVP_DigestSignInit(context, NULL, NULL, NULL, keyring->secret) == 1 &&
		    EVP_DigestSign(context, signature, &len, message.data, message.len) == 1;

	EVP_MD_CTX_free(context);
	return done;
}

bool signature_holds(const uint8_t signer[PUBLIC_KEY_SIZE], struct span message,
		     const uint8_t signature[SIGNATURE_SIZE])
{
	EVP_PKEY *key =
		EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, signer, PUBLIC_KEY_SIZE);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool holds = key && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
		     EVP_DigestVerify(context, signature, SIGNATURE_SIZE, message.data,
				      message.len) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	ERR_clear_error();
	return holds;
}
