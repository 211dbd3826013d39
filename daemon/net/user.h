/* What the daemon knows of one uid: what it is charged for, and which files it has shown. */
#ifndef CUBIND_DAEMON_NET_USER_H
#define CUBIND_DAEMON_NET_USER_H

#include "proto/util/list.h"
#include "proto/util/table.h"
#include "proto/trace.h"

#include <sys/types.h>

/*
 * Stamps, each with the digest of the contents that came with it. It is how a hit avoids reading
 * files. Never stored, and never shared between users, so nobody is believed about another's file.
 */
struct stat_cache {
	struct table entries;
};

const uint8_t *stat_cache_find(const struct stat_cache *cache, const struct stamp *stamp);

struct user {
	uid_t uid;
	size_t connections;
	size_t memory; /* requests, answers and results held for it, and what is remembered */
	size_t remembered; /* in its own tables and its connections' */
	size_t remembered_max; /* leaves most of its memory for requests */

	struct list in_queue; /* among the users with queued tickets */
	struct list queued[2]; /* tickets, by whether they are background work */
	size_t queued_count;
	size_t running;

	struct stat_cache stamps;
	struct table supplied; /* digests of contents that it has sent */
};

/* Users are made at first sight, and kept. */
struct user *user_get(struct table *users, uid_t uid, size_t memory_limit);
void user_free(void *user);
/* Root, or the daemon's own user. */
bool uid_is_administrator(uid_t uid);

/* The book is the user's own or one of its connections', and is charged to it. */
void stat_cache_note(struct user *user, struct stat_cache *cache, const struct stamp *stamp,
		     const uint8_t digest[DIGEST_SIZE]);
void user_forget(struct user *user, struct table *table);

bool user_has_supplied(const struct user *user, const uint8_t digest[DIGEST_SIZE]);
void user_note_supplied(struct user *user, const uint8_t digest[DIGEST_SIZE]);

#endif
