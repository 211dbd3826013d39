#include "daemon/trace/stat_cache.h"

#include "daemon/util/digest.h"

#include <string.h>

struct stat_cache_entry {
	struct stamp stamp;
	uint8_t digest[DIGEST_SIZE];
};

/* Without unique mount ids, a stamp is valid only as long as the connection lasts. */
static struct table *table_for(struct connection *client, const struct stamp *stamp)
{
	return stamp->flags & STAMP_MOUNT_REUSABLE ? &client->stamps : &client->user->stamps;
}

void stat_cache_learn(struct connection *client, const struct stamp *stamp, struct span contents,
		      uint8_t digest[DIGEST_SIZE])
{
	struct stat_cache_entry entry = { .stamp = *stamp };
	struct user *user = client->user;

	digest_of(digest, contents, span_of(NULL, 0));
	memcpy(entry.digest, digest, DIGEST_SIZE);
	if (client->owner->config->system)
		user_remember(user, &user->supplied, span_of(digest, DIGEST_SIZE), DIGEST_SIZE);
	if (!(stamp->flags & STAMP_UNSETTLED))
		user_remember(user, table_for(client, stamp), span_of(&entry, sizeof(entry)),
			      sizeof(*stamp));
}

const uint8_t *stat_cache_recall(struct connection *client, const struct stamp *stamp)
{
	const struct stat_cache_entry *entry =
		table_get(table_for(client, stamp), span_of(stamp, sizeof(*stamp)));

	return entry ? entry->digest : NULL;
}
