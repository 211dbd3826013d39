/* The sending and counting of results. */
#ifndef CUBIND_DAEMON_REQUEST_REPLY_H
#define CUBIND_DAEMON_REQUEST_REPLY_H

#include "daemon/net/connection.h"
#include "daemon/entry/submission.h"
#include "daemon/entry/variant.h"

/* `origin` is COMPILED or COALESCED, or else CACHE for a hit of any kind. */
void reply_send(struct connection *client, const struct submission *submission,
		const struct variant *variant, enum origin origin);
/* Returns false if the request only looked, and so is no use of the entry. */
bool reply_count(struct counters *counters, const struct submission *submission,
		 const struct variant *variant, enum origin origin);

#endif
