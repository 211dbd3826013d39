/*
 * The layout of a bundle: a mark, sealed entries end to end, a row for each, their count, and a
 * digest of the rows and the count. The index comes last so that a bundle can be written to a pipe.
 * cubinctl moves entries without looking inside; only the daemon opens them. See docs/formats.md.
 */
#ifndef CUBIND_PROTO_BUNDLE_H
#define CUBIND_PROTO_BUNDLE_H

#include "proto/filemark.h"
#include "proto/limits.h"
#include "proto/trace.h"

#define LIMIT_BUNDLE_ENTRIES ((size_t)1 << 24)
#define LIMIT_ENTRY LIMIT_REQUEST /* sealed, so that one fits in a command */

#define PUSH_NAMES_MAX 16 /* in one command */

/* Lies in the file as it does here. */
struct bundle_row {
	uint8_t key[DIGEST_SIZE];
	uint8_t digest[DIGEST_SIZE]; /* of all of the entry's bytes */
	uint64_t size;
};
_Static_assert(sizeof(struct bundle_row) == 72, "the file format fixes the layout");

/* The first entry begins at FILEMARK_SIZE. */
struct bundle {
	int fd;
	const struct bundle_row *rows;
	size_t count;
	struct buf storage;
};

/* SHA-256, which the caller supplies: this directory depends on libc alone. */
typedef void bundle_digest_fn(uint8_t digest[DIGEST_SIZE], struct span bytes);

/* Opens the file, and reads and checks its index. Returns 0 or -errno; close it either way. */
int bundle_open(struct bundle *bundle, const char *path, bundle_digest_fn *digest_of_bytes,
		struct why *why);
void bundle_close(struct bundle *bundle);

/* Appends to the rows what ends a bundle. */
void bundle_finish_index(struct buf *rows, bundle_digest_fn *digest_of_bytes);

/* The fields in the data of the commands "export", "import", "push" and "describe". */
enum transfer_tag {
	/* A sealed entry: in the reply to export, and in import. */
	TRANSFER_ENTRY = 1,
	/* In export and its reply: where to go on. The last page has none. */
	TRANSFER_CURSOR = 2,
	/* In export: only for these archs. In the reply to TRANSFER_ARCHS_ONLY: an entry's. */
	TRANSFER_ARCH = 3,
	TRANSFER_ARCHS_ONLY = 4,
	TRANSFER_MAX_AGE_MS = 5,
	/* In export: only the variant of this canonical request and this trace. */
	TRANSFER_REQUEST = 6,
	TRANSFER_TRACE = 7,
	/* In import: open the entries, but store nothing. */
	TRANSFER_CHECK_ONLY = 8,
	/* In export: only the variant with this key and id, as in TAG_ENTRY. */
	TRANSFER_NAME = 9,
	/* In the reply to export, empty: an entry was left out, as it is one user's own. */
	TRANSFER_WITHHELD = 10,
	/* Likewise, as its signer is revoked, or it has no signature and is not the daemon's own.
	 */
	TRANSFER_UNVOUCHED = 11,
	/* In export: the reply has a TRANSFER_NAME in place of each entry, for "push". */
	TRANSFER_NAMES_ONLY = 12,
	/* In the replies to export and import, empty: one of the entries was a manifest. */
	TRANSFER_MANIFEST = 13,
};

/* A sealed entry's key follows its mark. */
#define ENTRY_KEY_OFFSET FILEMARK_SIZE

#endif
