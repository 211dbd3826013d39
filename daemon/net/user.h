/* What the daemon knows of one principal: what it is charged for, and which files it has shown. */
#ifndef CUBIND_DAEMON_NET_USER_H
#define CUBIND_DAEMON_NET_USER_H

#include "daemon/util/principal.h"
#include "proto/util/list.h"
#include "proto/util/table.h"
#include "proto/trace.h"

/*
 * Stamps, each with the digest of the contents that came with it. It is how a hit avoids reading
 * files. Never stored, and never shared between users, so nobody is believed about another's file.
 */
struct stat_cache {
	struct table entries;
};

const uint8_t *stat_cache_find(const struct stat_cache *cache, const struct stamp *stamp);

struct user {
	struct principal principal;
	size_t connections;
	size_t memory; /* requests, answers and results held for it, and what is remembered */
	size_t remembered; /* in its own tables and its connections' */
	size_t memory_limit;

	struct list in_queue; /* among the users with queued tickets */
	struct list queued[2]; /* tickets, by whether they are background work */
	size_t queued_count;
	size_t running;

	struct stat_cache stamps;
	struct table supplied; /* digests of contents that it has sent */
};

/* Users are made at first sight, and kept. */
struct user *user_get(struct table *users, struct principal principal, size_t memory_limit);
void user_free(void *user);

/* The cache is the user's or one of its connections'. Its memory counts against the user's quota.
 */
void stat_cache_note(struct user *user, struct stat_cache *cache, const struct stamp *stamp,
		     const uint8_t digest[DIGEST_SIZE]);
void user_forget(struct user *user, struct table *table);

bool user_has_supplied(const struct user *user, const uint8_t digest[DIGEST_SIZE]);
void user_note_supplied(struct user *user, const uint8_t digest[DIGEST_SIZE]);

#endif
