#include "daemon/entry/envelope.h"

#include "proto/bundle.h"
#include "daemon/util/digest.h"

#include <errno.h>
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
	SCOPED(buf) plain = { 0 };

	variant_encode(variant, &plain);
	size_t room = ZSTD_compressBound(plain.len);
	uint8_t *into = plain.failed ? NULL : buf_reserve(out, room);
	size_t len = into ? ZSTD_compress(into, room, plain.data, plain.len, COMPRESSION_LEVEL) : 0;
	if (into && !ZSTD_isError(len))
		out->len += len;
	else
		out->failed = true;
}

/* Fills in the signer of the entry at `start`, and gives what that signer signs. */
static struct statement name_signer(struct buf *out, size_t start, const uint8_t *signer)
{
	memcpy(out->data + start + offsetof(struct front, signer), signer, PUBLIC_KEY_SIZE);
	return statement_of(span_of(out->data + start, out->len - start));
}

/* A signature that came with it holds again if this zstd compresses as the signer's did. */
static int sign(struct buf *out, size_t start, const struct entry_source *source,
		const struct keyring *keyring, struct back *back)
{
	const uint8_t *signer = source->is_signed ? source->signer : keyring->signer;
	struct statement statement = name_signer(out, start, signer);
	struct span message = span_of(&statement, sizeof(statement));

	if (source->is_signed && signature_holds(signer, message, source->signature))
		memcpy(back->signature, source->signature, SIGNATURE_SIZE);
	else if (!keyring->secret)
		statement = name_signer(out, start, keyring->signer);
	else if (source->arrival != FROM_COMPILE)
		return -EKEYREJECTED;
	else if (!keyring_sign(keyring, message, back->signature))
		return -ENOMEM;
	memcpy(back->digest, statement.digest, DIGEST_SIZE);
	return 0;
}

int envelope_write(struct buf *out, const struct variant *variant, const struct keyring *keyring)
{
	size_t start = out->len;
	struct back back = { 0 };

	keyring = keyring_latest(keyring);
	if (source_is_revoked(&variant->source, keyring))
		return -EKEYREJECTED;
	filemark_put(out, FILEMARK_ENTRY);
	buf_append(out, variant->key, DIGEST_SIZE);
	buf_append(out, keyring->signer, PUBLIC_KEY_SIZE);
	put_compressed(out, variant);
	int r = out->failed ? -ENOMEM : sign(out, start, &variant->source, keyring, &back);
	if (r < 0) {
		out->len = start;
		return r;
	}
	buf_append(out, &back, sizeof(back));
	return out->failed ? -ENOMEM : out->len - start > LIMIT_ENTRY ? -EFBIG : 0;
}

static const uint8_t nobody[PUBLIC_KEY_SIZE];

static struct entry_source source_of(const struct front *front, const struct statement *statement,
				     const struct back *back, const struct keyring *keyring)
{
	struct entry_source source = { .arrival = FROM_BUNDLE };

	if (memcmp(front->signer, nobody, sizeof(nobody)) != 0 &&
	    signature_holds(front->signer, span_of(statement, sizeof(*statement)),
			    back->signature)) {
		source.is_signed = true;
		source.taken_on_trust = keyring_demands_signature(keyring);
		memcpy(source.signer, front->signer, PUBLIC_KEY_SIZE);
		memcpy(source.signature, back->signature, SIGNATURE_SIZE);
	}
	return source;
}

static int check_signature(const struct front *front, const struct entry_source *source,
			   const struct keyring *keyring, struct why *why)
{
	char hex[2 * PUBLIC_KEY_SIZE + 1];

	if (memcmp(front->signer, nobody, sizeof(nobody)) == 0)
		return why_set(why, -EKEYREJECTED, "is not signed");
	if (!keyring_trusts(keyring, front->signer)) {
		hex_encode(hex, front->signer, PUBLIC_KEY_SIZE);
		return why_set(why, -EKEYREJECTED, "is signed by a key that is not trusted, %s",
			       hex);
	}
	return source->is_signed ? 0 : why_set(why, -EKEYREJECTED, "has a false signature");
}

static int vet(const struct variant *variant, const struct front *front,
	       const struct keyring *keyring, struct why *why)
{
	if (memcmp(variant->key, front->key, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is malformed");
	if (variant->withdrawn)
		return why_set(why, -ESTALE, "may have been miscompiled by an earlier cubind");
	if (variant_is_client_made(variant) && keyring->serves_others &&
	    !keyring_demands_signature(keyring))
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
	keyring = keyring_latest(keyring);
	struct entry_source source = source_of(front, &statement, back, keyring);
	if (keyring_demands_signature(keyring) && check_signature(front, &source, keyring, why) < 0)
		return -EKEYREJECTED;
	if (key && memcmp(key, front->key, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is filed under another key");

	struct blob *plain = NULL;
	r = blob_decompress(&plain, span_of(front + 1, covered.len - sizeof(*front)), LIMIT_FRAME);
	if (r == 0)
		r = variant_decode(out, blob_span(plain));
	blob_unref(plain);
	if (r < 0)
		return why_set(why, r, r == -ENOMEM ? "does not fit in memory" : "is malformed");
	(*out)->source = source;
	r = vet(*out, front, keyring, why);
	if (r < 0) {
		variant_unref(*out);
		*out = NULL;
	}
	return r;
}
