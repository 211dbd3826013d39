#include "daemon/entry/keyring.h"

#include "daemon/util/alloc.h"
#include "proto/limits.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

/* Without this, libcrypto would ask the terminal for a passphrase. */
static int no_passphrase(char *out, int size, int writing, void *context)
{
	(void)out;
	(void)size;
	(void)writing;
	(void)context;
	return -1;
}

static bool public_half(EVP_PKEY *key, uint8_t out[PUBLIC_KEY_SIZE])
{
	size_t len = PUBLIC_KEY_SIZE;

	return key && EVP_PKEY_id(key) == EVP_PKEY_ED25519 &&
	       EVP_PKEY_get_raw_public_key(key, out, &len) == 1;
}

/* NULL on failure. */
static BIO *open_pem(struct buf *text, const char *path, struct why *why)
{
	int r = buf_read_file(text, path, MIB);
	BIO *pem = r == 0 && buf_text(text) ? BIO_new_mem_buf(text->data, (int)text->len) : NULL;

	if (!pem)
		why_set(why, 0, "cannot read the key %s: %s", path, strerror(r ? -r : ENOMEM));
	return pem;
}

static void close_pem(BIO *pem, struct buf *text)
{
	BIO_free(pem);
	if (text->len)
		OPENSSL_cleanse(text->data, text->len);
	buf_deinit(text);
	ERR_clear_error();
}

int keyring_load_secret(struct keyring *keyring, const char *path, struct why *why)
{
	struct buf text = { 0 };
	BIO *pem = open_pem(&text, path, why);
	int r = pem ? 0 : -EIO;

	if (pem)
		keyring->secret = PEM_read_bio_PrivateKey(pem, NULL, no_passphrase, NULL);
	if (pem && !public_half(keyring->secret, keyring->signer)) {
		EVP_PKEY_free(keyring->secret);
		keyring->secret = NULL;
		r = why_set(why, -EINVAL,
			    "%s is not a secret Ed25519 key without a passphrase, such as the .key "
			    "file of `cubinctl keygen`",
			    path);
	}
	close_pem(pem, &text);
	return r;
}

int keyring_load_trusted(struct keyring *keyring, const char *path, struct why *why)
{
	struct buf text = { 0 };
	BIO *pem = open_pem(&text, path, why);
	uint8_t public[PUBLIC_KEY_SIZE];
	size_t blocks = 0, keys = 0;

	keyring->has_key_files = true;
	for (const char *at = pem ? buf_text(&text) : ""; (at = strstr(at, "-----BEGIN ")); at++)
		blocks++;
	/* libcrypto would derive a public key from a secret one, which must not be handed round. */
	for (bool good = pem && !strstr(buf_text(&text), "PRIVATE KEY"); good; keys += good) {
		EVP_PKEY *key = PEM_read_bio_PUBKEY(pem, NULL, no_passphrase, NULL);
		good = public_half(key, public);
		if (good)
			buf_append(&keyring->trusted, public, sizeof(public));
		EVP_PKEY_free(key);
	}
	int r = pem ? 0 : -EIO;
	bool is_blank = pem && !buf_text(&text)[strspn(buf_text(&text), " \t\r\n")];
	if (pem && ((keys == 0 && !is_blank) || keys != blocks || keyring->trusted.failed))
		r = why_set(why, -EINVAL,
			    "%s must hold only public Ed25519 keys, as the .pub file of `cubinctl "
			    "keygen` does",
			    path);
	close_pem(pem, &text);
	return r;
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
