/*
 * How variants lie in a remote, with nothing but GET and PUT. See docs/formats.md.
 *
 * A variant with an empty trace holds for everybody, so it is its key's only one, and lies under
 * the key's own name. Otherwise that name has an index: the ids of the key's variants, latest
 * first, each of which lies under a name of its own. The index is only a hint and is not signed.
 * Whoever spoils it, or loses a race to rewrite it, causes a compile, whose upload puts it right.
 *
 * These block, and return as the functions of remote.h do.
 */
#ifndef CUBIND_DAEMON_REMOTE_OBJECTS_H
#define CUBIND_DAEMON_REMOTE_OBJECTS_H

#include "daemon/util/counters.h"
#include "daemon/remote/backend/backend.h"
#include "daemon/entry/envelope.h"

#define SHELF_INDEX_MAX 256

struct shelf {
	struct remote_link *link;
	const struct keyring *keyring;
	struct counters *counters;
	struct patience *patience;
	struct why why;
	struct why refusal; /* of the latest entry that was refused; or empty */
};

/*
 * Adds to `out` the variant under the key's own name, or leaves the index's ids in `ids`. Gives 0
 * if nothing is there, or nothing acceptable.
 */
int shelf_look(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], struct variants *out,
	       struct buf *ids);
int shelf_fetch(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		struct variants *out);
int shelf_put(struct shelf *shelf, const struct variant *variant);
int shelf_lease(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], enum lease_action action,
		unsigned milliseconds);
/* Whether the remote can say that it lacks something. */
int shelf_probe(struct shelf *shelf);

/* The part of shelf_look that reads what came. False if it was refused. */
bool shelf_read_head(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], struct span bytes,
		     struct variants *out, struct buf *ids);

#endif
