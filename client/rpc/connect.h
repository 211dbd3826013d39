/* Finds the daemon that this process should use, and greets it. */
#ifndef CUBIND_CLIENT_RPC_CONNECT_H
#define CUBIND_CLIENT_RPC_CONNECT_H

#include "proto/stream.h"
#include "proto/util/why.h"

enum connect_flag {
	CONNECT_OWN = 1 << 0, /* pass over CUBIND_SOCKET and the system's daemon */
	CONNECT_NO_START = 1 << 1,
	CONNECT_CHECK_START = 1 << 3, /* with no daemon, succeed unconnected if one could start */
	CONNECT_ANY_VERSION = 1 << 2, /* every release has the same "stop" command */
};

enum daemon_trait {
	DAEMON_IS_SYSTEM = 1 << 0,
	DAEMON_HAS_ONLY_OWN = 1 << 1, /* see TAG_ONLY_OWN */
};

/*
 * Leaves a greeted, trusted daemon on `stream`, and what it says of itself in *traits.
 * Returns 0; -ENOENT if there is none; -EPERM if it is not to be trusted; -EPROTONOSUPPORT;
 * -ETIMEDOUT; -ECONNRESET if it went away, so that another try may work; or another -errno.
 */
int rpc_connect(struct stream *stream, unsigned flags, unsigned *traits, struct why *why);

/* Whether a daemon that is yet to be started could have the service's manifest. */
bool rpc_start_may_pay(const char *service);
/* Whether there is a socket at which rpc_connect would try first. It does not connect. */
bool rpc_socket_exists(void);

#endif
