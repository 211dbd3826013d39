/* The sending and counting of results, and the hits that need no ask. */
#ifndef CUBIND_DAEMON_SERVE_H
#define CUBIND_DAEMON_SERVE_H

#include "daemon/client.h"
#include "daemon/index.h"
#include "proto/request.h"

/* What a request comes with. */
struct order {
	struct client *client;
	enum request_kind kind;
	uint64_t flags;
	uint64_t started_us;
};

/* `origin` is COMPILED or COALESCED, or else CACHE for a hit of any kind. */
void serve(const struct order *order, struct slot *slot, struct variant *variant,
	   enum origin origin);

#endif
