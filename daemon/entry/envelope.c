#include "daemon/entry/envelope.h"

#include "proto/bundle.h"
#include "daemon/util/digest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define COMPRESSION_LEVEL 6

/* What goes before the compressed variant. */
struct front {
	uint8_t mark[FILEMARK_SIZE];
	uint8_t key[DIGEST_SIZE];
	uint8_t signer[PUBLIC_KEY_SIZE];
};
_Static_assert(offsetof(struct front, key) == ENTRY_KEY_OFFSET, "cubinctl reads the key there");

/* And after it. */
struct back {
	uint8_t digest[DIGEST_SIZE]; /* of all that goes before */
	uint8_t signature[SIGNATURE_SIZE];
};

/* What is signed. The mark keeps the signature from standing for anything but an entry. */
struct statement {
	uint8_t mark[FILEMARK_SIZE];
	uint8_t digest[DIGEST_SIZE];
};

/* `covered` is the entry without its back. */
static struct statement statement_of(struct span covered)
{
	struct statement statement;

	memcpy(statement.mark, covered.data, FILEMARK_SIZE);
	digest_of(statement.digest, covered, span_of("", 0));
	return statement;
}

static void put_compressed(struct buf *out, const struct variant *variant)
{
	struct buf plain = { 0 };

	variant_encode(variant, &plain);
	size_t room = ZSTD_compressBound(plain.len);
	uint8_t *into = plain.failed ? NULL : buf_reserve(out, room);
	size_t len = into ? ZSTD_compress(into, room, plain.data, plain.len, COMPRESSION_LEVEL) : 0;
	if (into && !ZSTD_isError(len))
		out->len += len;
	else
		out->failed = true;
	buf_deinit(&plain);
}

int envelope_write(struct buf *out, const struct variant *variant, const struct keyring *keyring)
{
	size_t start = out->len;
	struct back back = { 0 };

	filemark_put(out, FILEMARK_ENTRY);
	buf_append(out, variant->key, DIGEST_SIZE);
	buf_append(out, keyring->signer, PUBLIC_KEY_SIZE);
	put_compressed(out, variant);
	if (out->failed)
		return -ENOMEM;

	struct statement statement = statement_of(span_of(out->data + start, out->len - start));
	memcpy(back.digest, statement.digest, DIGEST_SIZE);
	if (keyring->secret &&
	    !keyring_sign(keyring, span_of(&statement, sizeof(statement)), back.signature))
		return -ENOMEM;
	buf_append(out, &back, sizeof(back));
	return out->failed ? -ENOMEM : out->len - start > LIMIT_ENTRY ? -EFBIG : 0;
}

static int check_signature(const struct front *front, const struct statement *statement,
			   const struct back *back, const struct keyring *keyring, struct why *why)
{
	static const uint8_t nobody[PUBLIC_KEY_SIZE];
	char hex[2 * PUBLIC_KEY_SIZE + 1];

	if (memcmp(front->signer, nobody, sizeof(nobody)) == 0)
		return why_set(why, -EKEYREJECTED, "is not signed");
	if (!keyring_trusts(keyring, front->signer)) {
		hex_encode(hex, front->signer, PUBLIC_KEY_SIZE);
		return why_set(why, -EKEYREJECTED, "is signed by a key that is not trusted, %s",
			       hex);
	}
	if (!signature_holds(front->signer, span_of(statement, sizeof(*statement)),
			     back->signature))
		return why_set(why, -EKEYREJECTED, "has a false signature");
	return 0;
}

static int expand(struct variant **out, struct span compressed)
{
	unsigned long long len = ZSTD_getFrameContentSize(compressed.data, compressed.len);

	/* zstd's codes for an unknown size and for an error are above any limit. */
	if (len > LIMIT_FRAME)
		return -EBADMSG;
	uint8_t *plain = malloc(len + 1);
	int r = plain ? -EBADMSG : -ENOMEM;
	if (plain && ZSTD_decompress(plain, len, compressed.data, compressed.len) == len)
		r = variant_decode(out, span_of(plain, len));
	free(plain);
	return r;
}

static int vet(const struct variant *variant, const struct front *front,
	       const struct keyring *keyring, struct why *why)
{
	if (memcmp(variant->key, front->key, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is malformed");
	if (variant->withdrawn)
		return why_set(why, -ESTALE, "may have been miscompiled by an earlier cubind");
	if (variant_is_client_made(variant) && keyring->serves_others && !keyring->trusted.len)
		return why_set(why, -EKEYREJECTED,
			       "may hold host code, which a system daemon takes only with a "
			       "--trust-key");
	return 0;
}

int envelope_open(struct variant **out, struct span entry, const uint8_t *key,
		  const struct keyring *keyring, struct why *why)
{
	int r = filemark_check(entry, FILEMARK_ENTRY, why);

	*out = NULL;
	if (r < 0)
		return r;
	if (entry.len < sizeof(struct front) + sizeof(struct back))
		return why_set(why, -EBADMSG, "is cut short");

	struct span covered = span_of(entry.data, entry.len - sizeof(struct back));
	const struct front *front = (const struct front *)entry.data;
	const struct back *back = (const struct back *)(entry.data + covered.len);
	struct statement statement = statement_of(covered);
	if (memcmp(statement.digest, back->digest, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is damaged");
	if (keyring->trusted.len && check_signature(front, &statement, back, keyring, why) < 0)
		return -EKEYREJECTED;
	if (key && memcmp(key, front->key, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is filed under another key");

	r = expand(out, span_of(front + 1, covered.len - sizeof(*front)));
	if (r < 0)
		return why_set(why, r, r == -ENOMEM ? "does not fit in memory" : "is malformed");
	r = vet(*out, front, keyring, why);
	if (r < 0) {
		variant_unref(*out);
		*out = NULL;
	}
	return r;
}
