/* The listening socket, and who is let in. */
#ifndef CUBIND_DAEMON_NET_LISTENER_H
#define CUBIND_DAEMON_NET_LISTENER_H

#include "daemon/net/connection.h"
#include "proto/location.h"

#include <stdbool.h>
#include <sys/types.h>

/* Set the first four members. */
struct listener {
	const struct config *config;
	struct connections *connections;
	const char *dir; /* the store's */
	int dir_fd;

	struct acceptor *acceptor; /* NULL when not listening */
	char path[PATH_MAX];
	ino_t inode; /* of the socket's file */
	bool inherited; /* from a service manager, which queues clients while no daemon runs */
	size_t client_limit; /* leaves descriptors for the store and the workers */
};

/* Takes over a service manager's socket, unless `passed_fd` is -1. Returns 0 or -errno. */
int listener_listen(struct listener *listener, int passed_fd, const char *passed_path,
		    struct why *why);
void listener_tick(struct listener *listener);
/* Listens anew unless `seen` is its socket's inode. Returns false if it cannot. */
bool listener_check_socket(struct listener *listener, ino_t seen);
void listener_close(struct listener *listener);

#endif
