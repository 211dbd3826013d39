/* What the daemon knows of one principal: what it is charged for, and which files it has shown. */
#ifndef CUBIND_DAEMON_NET_USER_H
#define CUBIND_DAEMON_NET_USER_H

#include "daemon/util/principal.h"
#include "proto/util/list.h"
#include "proto/util/table.h"
#include "proto/trace.h"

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

	struct table stamps; /* daemon/trace/stat_cache.h */
	struct table supplied; /* digests of contents that it has sent */
};

/* Users are made at first sight, and kept. */
struct user *user_get(struct table *users, struct principal principal, size_t memory_limit);
void user_free(void *user);

/*
 * Copies a value, which begins with its key, into a table of the user's or of one of its
 * connections, if the user's quota has room. It replaces any value with that key.
 */
void user_remember(struct user *user, struct table *table, struct span value, size_t key_len);
void user_forget(struct user *user, struct table *table);

bool user_has_supplied(const struct user *user, const uint8_t digest[DIGEST_SIZE]);

#endif
