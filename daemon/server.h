/* The listening socket, and who is let in. */
#ifndef CUBIND_DAEMON_SERVER_H
#define CUBIND_DAEMON_SERVER_H

#include "proto/list.h"
#include "proto/place.h"

#include <stdbool.h>
#include <sys/types.h>

struct daemon;

struct server {
	struct listener *listener; /* NULL when not listening */
	char path[PATH_MAX];
	ino_t inode; /* of the socket's file */
	bool inherited; /* the file is a service manager's, which queues clients while no daemon
			   runs */
	struct list clients; /* the longest unheard from first */
	size_t client_count;
	size_t client_limit; /* leaves descriptors for the store and the workers */
};

int server_listen(struct daemon *daemon, struct why *why);
/* Sends heartbeats, and drops stalled clients. */
void server_tick(struct daemon *daemon);
/* Given the inode at the socket's path, or 0: listens anew if that is not its own. */
void server_check_socket(struct daemon *daemon, ino_t seen);
/* Stops listening, and closes every client. */
void server_close(struct daemon *daemon);

#endif
