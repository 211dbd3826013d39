/*
 * How variants lie in a remote, with nothing but GET and PUT. See docs/formats.md.
 *
 * A variant with an empty trace holds for everybody, so it is its key's only one, and lies under
 * the key's own name. Otherwise that name has an index: the ids of the key's variants, latest
 * first, each of which lies under a name of its own. The index is only a hint and is not signed.
 * Whoever spoils it, or loses a race to rewrite it, causes a compile, whose upload puts it right.
 *
 * These block, and return as the functions of backend.h do.
 */
#ifndef CUBIND_DAEMON_REMOTE_OBJECTS_H
#define CUBIND_DAEMON_REMOTE_OBJECTS_H

#include "daemon/util/counters.h"
#include "daemon/remote/backend/backend.h"
#include "daemon/entry/envelope.h"

#define OBJECTS_INDEX_MAX 256

struct objects {
	struct backend_conn *link; /* its `why` points to the one below */
	const struct keyring *keyring;
	struct counters *counters;
	struct why why;
	struct why refusal; /* of the latest entry that was refused; or empty */
	int refusal_error; /* the same, as envelope_open gave it */
};

/*
 * Adds to `out` the variant under the key's own name, or leaves the index's ids in `ids`. Gives 0
 * if nothing is there, or nothing acceptable.
 */
int objects_look(struct objects *objects, const uint8_t key[DIGEST_SIZE], struct variants *out,
		 struct buf *ids);
int objects_fetch(struct objects *objects, const uint8_t key[DIGEST_SIZE],
		  const uint8_t id[DIGEST_SIZE], struct variants *out);
int objects_put(struct objects *objects, const struct variant *variant);
/* 0 if the variant is there, whole and signed by a trusted key or our own; or BACKEND_ABSENT. */
int objects_have(struct objects *objects, const struct variant *variant);
int objects_lease(struct objects *objects, const uint8_t key[DIGEST_SIZE],
		  enum lease_action action);
/* Whether the remote can say that it lacks something. */
int objects_probe(struct objects *objects);

/* The part of objects_look that reads what came. False if it was refused. */
bool objects_read_head(struct objects *objects, const uint8_t key[DIGEST_SIZE], struct span bytes,
		       struct variants *out, struct buf *ids);

#endif
