/* The first bytes of everything that travels between machines: what it is, and its version. */
#ifndef CUBIND_PROTO_FILEMARK_H
#define CUBIND_PROTO_FILEMARK_H

#include "proto/util/bytes.h"
#include "proto/util/why.h"

#define FILEMARK_SIZE 16

enum filemark_kind {
	FILEMARK_RECORD,
	FILEMARK_BUNDLE,
	FILEMARK_ENTRY,
	FILEMARK_INDEX,
};

void filemark_put(struct buf *out, enum filemark_kind kind);

/*
 * Checks that `bytes` begin with the mark of that kind. Returns 0, -EBADMSG, or -EPROTONOSUPPORT
 * for a version that this release cannot read. The sentence has no subject: "is not a ...".
 */
int filemark_check(struct span bytes, enum filemark_kind kind, struct why *why);

#endif
