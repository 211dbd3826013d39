/*
 * A service's manifest: the keys that it has asked for, in order. It is stored as an entry that a
 * client has made, and is only a hint. docs/formats.md has its fields.
 */
#ifndef CUBIND_DAEMON_AHEAD_MANIFEST_H
#define CUBIND_DAEMON_AHEAD_MANIFEST_H

#include "daemon/entry/submission.h"
#include "daemon/entry/variant.h"
#include "proto/util/table.h"

#define MANIFEST_KEYS_MAX 4096

struct manifest_item {
	uint8_t key[DIGEST_SIZE];
	uint8_t id[DIGEST_SIZE]; /* of the variant that was served last */
	uint64_t age; /* how many starts before this one have not asked for it */
	struct blob *roots; /* a TAG_ROOT for each, empty unless it is installed; or NULL */

	bool asked; /* in this start */
	enum ahead came; /* until it is used */
	int64_t came_us;
	struct list link;
};

/* Call manifest_init. */
struct manifest {
	struct table items;
	struct list lists[2]; /* those that this start has asked for, and then the others */
	size_t roots_bytes;
};

void manifest_init(struct manifest *manifest);
void manifest_deinit(struct manifest *manifest);

struct manifest_item *manifest_find(const struct manifest *manifest, const uint8_t *key);
/* The variant's item, which is added if need be; or NULL if there is no room. */
struct manifest_item *manifest_add(struct manifest *manifest, const struct variant *variant);
/* Returns whether that changes what would be stored. */
bool manifest_note_asked(struct manifest *manifest, struct manifest_item *item,
			 const struct variant *variant, const struct submission *submission);
/* Ages the keys that the start which has ended did not ask for. */
void manifest_begin_start(struct manifest *manifest);
/* Appends each key and id, in order. */
void manifest_put_entries(const struct manifest *manifest, struct buf *out);

void manifest_key(uint8_t key[DIGEST_SIZE], const char *service);
/* The service's name, if the variant is a manifest; or NULL. */
const char *manifest_service(const struct variant *variant);

/* These two return a fingerprint of the stored contents, whatever their order. */
uint64_t manifest_merge(struct manifest *manifest, const struct variant *stored);
uint64_t manifest_write(const struct manifest *manifest, const char *service, principal_id owner,
			struct variant **out);

#endif
