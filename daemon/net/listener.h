/* The listening socket, and who is let in. */
#ifndef CUBIND_DAEMON_NET_LISTENER_H
#define CUBIND_DAEMON_NET_LISTENER_H

#include "daemon/net/connection.h"
#include "proto/util/list.h"
#include "proto/location.h"

#include <stdbool.h>
#include <sys/types.h>

/* Set the first three members. */
struct server {
	struct clients *clients;
	const char *dir; /* the store's */
	int dir_fd;

	struct listener *listener; /* NULL when not listening */
	char path[PATH_MAX];
	ino_t inode; /* of the socket's file */
	bool inherited; /* from a service manager, which queues clients while no daemon runs */
	size_t client_limit; /* leaves descriptors for the store and the workers */
};

/* Takes over a service manager's socket, unless `passed_fd` is -1. Returns 0 or -errno. */
int server_listen(struct server *server, int passed_fd, const char *passed_path, struct why *why);
void server_tick(struct server *server);
/* Given the inode at the socket's path, or 0: listens anew if that is not its own. False if it
 * cannot. */
bool server_check_socket(struct server *server, ino_t seen);
void server_close(struct server *server);

#endif
