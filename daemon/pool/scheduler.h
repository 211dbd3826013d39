/*
 * Whose turn it is to compile. Live misses go before background work; then the user with the
 * fewest compiles running goes first, and users with equally few take turns. Work ahead
 * has a queue of its own, and only gets workers that nobody else wants.
 */
#ifndef CUBIND_DAEMON_POOL_SCHEDULER_H
#define CUBIND_DAEMON_POOL_SCHEDULER_H

#include "daemon/util/config.h"
#include "daemon/net/user.h"

/* A place in the queue. Set the first three members, and initialise the link. */
struct ticket {
	struct user *user;
	bool background;
	bool ahead;

	bool had_turn; /* it then goes to the front, and is never refused */
	struct list link; /* empty unless it is queued */
};

/* Set the config, and initialise the lists. */
struct scheduler {
	const struct config *config;
	struct list users; /* that have queued tickets */
	struct list ahead; /* tickets, which `queued` does not count */
	size_t queued;
	size_t running;
};

/* Returns false if the user has too many queued. */
bool scheduler_add(struct scheduler *scheduler, struct ticket *ticket);
/* Harmless if it is not queued. */
void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket);
/* The ticket that may start a compile now, taken off the queue; or NULL. */
struct ticket *scheduler_take(struct scheduler *scheduler);
/* Likewise for work ahead, of which `unawaited` compiles are running that nobody waits for. */
struct ticket *scheduler_take_ahead(struct scheduler *scheduler, size_t unawaited);

void scheduler_note_start(struct scheduler *scheduler, struct user *user);
void scheduler_note_end(struct scheduler *scheduler, struct user *user);

#endif
