/*
 * What a remote may send. As it comes, nothing of it is accepted, since the fuzzer lacks the key.
 * Then the input is taken for a variant and properly signed, to reach what lies behind the check.
 */
#include "daemon/remote/objects.h"
#include "proto/bundle.h"
#include "tests/fuzz/fuzz.h"
#include "daemon/util/digest.h"

#include <openssl/evp.h>

static const struct keyring *keyring(void)
{
	static struct keyring keys;
	size_t len = PUBLIC_KEY_SIZE;

	if (!keys.secret) {
		keys.secret = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL,
							   (const uint8_t[32]){ 1 }, 32);
		assert(EVP_PKEY_get_raw_public_key(keys.secret, keys.signer, &len) == 1);
		buf_append(&keys.trusted, keys.signer, len);
	}
	return &keys;
}

/* Returns how many variants were accepted. */
static size_t receive(struct span bytes, const uint8_t *key)
{
	struct counters counters = { 0 };
	struct objects objects = { .keyring = keyring(), .counters = &counters };
	struct variants found = { 0 };
	struct buf ids = { 0 };
	bool accepted = objects_read_head(&objects, key, bytes, &found, &ids);
	size_t count = found.count;

	assert(counters.values[COUNT_REMOTE_REFUSED] == !accepted);
	assert(ids.len % DIGEST_SIZE == 0 && ids.len <= OBJECTS_INDEX_MAX * DIGEST_SIZE);
	variants_deinit(&found);
	buf_deinit(&ids);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t key[DIGEST_SIZE] = { 0 };
	struct buf entry = { 0 };
	struct variant *variant;

	if (size >= ENTRY_KEY_OFFSET + DIGEST_SIZE)
		memcpy(key, data + ENTRY_KEY_OFFSET, DIGEST_SIZE);
	assert(receive(span_of(data, size), key) == 0);

	if (variant_decode(&variant, span_of(data, size)) < 0)
		return 0;
	variant->source.arrival = FROM_COMPILE;
	assert(envelope_write(&entry, variant, keyring()) == 0);
	assert(receive(buf_span(&entry), variant->key) == (variant->trace.count == 0));
	entry.data[short_digest_of(span_of(data, size), span_of("", 0)) % entry.len] ^= 1;
	assert(receive(buf_span(&entry), variant->key) == 0);
	buf_deinit(&entry);
	variant_unref(variant);
	return 0;
}
