/*
 * Tells which container a client of a system daemon is in, by the PID namespace that it passes with
 * its greeting. A process can open only its own and those below it, so it cannot pass for the host.
 * The daemon needs no rights for this, and no view of other processes.
 */
#ifndef CUBIND_DAEMON_NET_CONTAINERS_H
#define CUBIND_DAEMON_NET_CONTAINERS_H

#include "daemon/net/user.h"

#define CONTAINERS_MAX 256

/* One uid in one container. */
struct container {
	int namespace_fd; /* while it is open, no new namespace gets the same inode */
	uint64_t inode;
	uint64_t seen; /* higher is later */
	struct user *user;
};

/* All zero is an empty set. */
struct containers {
	struct container at[CONTAINERS_MAX];
	size_t count;
	uint64_t clock;
};

/*
 * Returns who is asking: `local`, the user with that uid, if the client is on the host or in the
 * daemon's own container; or else a user in `users` that stands for this uid in that container
 * alone. NULL if `fd` is not a PID namespace, or too many containers are connected. Borrows `fd`.
 */
struct user *containers_identify(struct containers *containers, struct table *users,
				 struct user *local, int fd);
void containers_deinit(struct containers *containers);

#endif
