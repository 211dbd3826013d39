/*
 * A variant is one cached result of a key, with the trace that says for whom it holds. The same
 * encoding serves the store, bundles and the remote tier: a head, then the result.
 *
 * Any thread may make a variant, hold one, and read its key, id, head, label and trace.
 */
#ifndef CUBIND_DAEMON_ENTRY_VARIANT_H
#define CUBIND_DAEMON_ENTRY_VARIANT_H

#include "daemon/entry/source.h"
#include "daemon/util/blob.h"
#include "daemon/util/principal.h"
#include "proto/trace.h"
#include "proto/util/list.h"
#include "proto/message.h"

enum variant_tag {
	VARIANT_TAG_KEY = 1,
	VARIANT_TAG_LABEL = 2, /* daemon/entry/label.h */
	VARIANT_TAG_TRACE = 3,
	VARIANT_TAG_RESULT = 4, /* the rest are the head */
	VARIANT_TAG_OWNER = 5,
};

struct variant {
	_Atomic unsigned refs;
	uint8_t key[DIGEST_SIZE];
	uint8_t id[DIGEST_SIZE]; /* SHA-256 of the key, the owner if it has one, and the trace */
	principal_id owner; /* an entry with an owner is served to nobody else, and not exported */
	struct blob *head;
	struct span label; /* in the head, as is trace_bytes */
	struct span trace_bytes;
	struct trace trace;
	struct entry_source source; /* set before it is shared, as is the next */
	bool replaces; /* any variant with its id */

	/* Set once: NULL while the result is still in the store. */
	struct blob *result;
	uint64_t compile_us;
	bool failed; /* the result is a compile error */
	bool provisional; /* its client will ask again: see compiler/stand_ins.h */
	bool withdrawn; /* daemon/entry/withdrawn.h */

	/* The loop's. */
	enum origin next_hit_origin; /* ORIGIN_CACHE, _BUNDLE or _REMOTE */
	uint64_t serial; /* its slot's count when it was added */
	bool loading;
	bool lost; /* its result could not be read back */
	bool saving;
	bool unsaved; /* the store could not take it; a later hit tries again */
};

/* A list of variants that holds a reference to each. All zero is an empty one. */
struct variants {
	struct variant **at;
	size_t count;
};

/* These copy and check what they are given, and return 0, -EBADMSG or -ENOMEM. */
int variant_new(struct variant **out, const uint8_t key[DIGEST_SIZE], principal_id owner,
		struct span label, struct span trace, struct span result);
/* The same, with a reference to the result in place of a copy. */
int variant_with_result(struct variant **out, const uint8_t key[DIGEST_SIZE], principal_id owner,
			struct span label, struct span trace, struct blob *result);
/* A head alone gives a variant with no result yet. */
int variant_from_head(struct variant **out, struct span head);
int variant_decode(struct variant **out, struct span encoded);
/* Takes a reference to the result. */
int variant_set_result(struct variant *variant, struct blob *result);

/* It needs the result. */
void variant_encode(const struct variant *variant, struct buf *out);
/* From its result, which is what a client acts on, and not from its label. */
bool variant_is_client_made(const struct variant *variant);
size_t variant_memory(const struct variant *variant);

/* These accept NULL. */
struct variant *variant_ref(struct variant *variant);
void variant_unref(struct variant *variant);

/* Takes over the caller's reference. */
void variants_add(struct variants *list, struct variant *variant);
/* The index of the variant with that id; or list->count. */
size_t variants_index_of(const struct variants *list, const uint8_t id[DIGEST_SIZE]);
void variants_deinit(struct variants *list);

#endif
