/*
 * The process's connections to its daemon. Each carries one request at a time, and is kept for
 * the next. The child of a fork closes them all and makes its own.
 */
#ifndef CUBIND_CLIENT_RPC_CONNECTION_H
#define CUBIND_CLIENT_RPC_CONNECTION_H

#include "client/rpc/connect.h"
#include "proto/util/list.h"

#include <sys/types.h>

struct rpc_connection {
	struct stream stream;
	struct buf out; /* scratch for frames to send */
	unsigned traits; /* enum daemon_trait */

	struct list link;
	struct buf route; /* the settings that chose this daemon */
	ino_t inode; /* of the socket: the program may close descriptors that are not its own */
	bool busy;
	bool closed_by_daemon;
};

/* As rpc_connect, but a daemon that has just failed is not tried for a while. */
int rpc_connection_acquire(struct rpc_connection **out, unsigned flags, struct why *why);

/*
 * `status` is 0 to keep the connection; or the -errno that ended the conversation, which closes
 * it. After -ETIMEDOUT the daemon is left alone for a while.
 */
void rpc_connection_release(struct rpc_connection *connection, int status);

/*
 * For a compile in this process. If descriptors are short, closes the connections, with a bounded
 * wait for busy ones, and returns true. No new one is then made for as long as they stay short.
 */
bool rpc_connections_yield(void);

/* Sends `out` and empties it. */
int rpc_connection_send(struct rpc_connection *connection);

#endif
