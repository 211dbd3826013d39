#include "daemon/entry/source.h"

#include "proto/row.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

/* The names are stored. */
static const char *const names[ENTRY_ARRIVAL_COUNT] = { [FROM_UNKNOWN] = "unknown",
							[FROM_COMPILE] = "compiled",
							[FROM_REMOTE] = "remote",
							[FROM_BUNDLE] = "bundle" };

struct source_text source_format(const struct entry_source *source)
{
	struct source_text out;
	char *end = stpcpy(out.text, names[source->arrival]);

	if (source->is_signed) {
		end = stpcpy(end, source->taken_on_trust ? " trusted " : " signed ");
		hex_encode(end, source->signer, PUBLIC_KEY_SIZE);
		hex_encode(stpcpy(strchr(end, 0), " "), source->signature, SIGNATURE_SIZE);
	}
	return out;
}

static bool hex_decode(uint8_t *out, size_t size, const char *hex)
{
	long len = 0;
	uint8_t *bytes = OPENSSL_hexstr2buf(hex, &len);
	bool fits = bytes && (size_t)len == size;

	if (fits)
		memcpy(out, bytes, size);
	OPENSSL_free(bytes);
	return fits;
}

struct entry_source source_parse(const char *text)
{
	char name[16] = "", how[16], signer[2 * PUBLIC_KEY_SIZE + 1];
	char signature[2 * SIGNATURE_SIZE + 1];
	struct entry_source source = { 0 };

	source.is_signed =
		sscanf(text, "%15s %15s %64s %128s", name, how, signer, signature) == 4 &&
		hex_decode(source.signer, PUBLIC_KEY_SIZE, signer) &&
		hex_decode(source.signature, SIGNATURE_SIZE, signature);
	source.taken_on_trust = source.is_signed && strcmp(how, "trusted") == 0;
	for (enum entry_arrival each = 0; each < ENTRY_ARRIVAL_COUNT; each++)
		if (strcmp(name, names[each]) == 0)
			source.arrival = each;
	return source;
}

bool source_is_revoked(const struct entry_source *source, const struct keyring *keyring)
{
	if (source->arrival == FROM_UNKNOWN || source->arrival == FROM_COMPILE)
		return false;
	keyring = keyring_latest(keyring);
	return (source->taken_on_trust || keyring_demands_signature(keyring)) &&
	       !(source->is_signed && keyring_trusts(keyring, source->signer));
}

bool source_replaces(const struct entry_source *source, const struct entry_source *stored)
{
	return stored->arrival != FROM_COMPILE &&
	       (source->arrival == FROM_COMPILE ||
		source->taken_on_trust != stored->taken_on_trust ||
		memcmp(source->signer, stored->signer, PUBLIC_KEY_SIZE) != 0);
}

void source_put_cells(const struct entry_source *source, const struct keyring *keyring,
		      struct buf *row)
{
	char signer[2 * PUBLIC_KEY_SIZE + 1] = "";

	if (source->is_signed)
		hex_encode(signer, source->signer, PUBLIC_KEY_SIZE);
	row_put_text(row, "origin", names[source->arrival]);
	row_put_text(row, "signer", signer);
	row_put_number(row, "revoked", source_is_revoked(source, keyring));
}
