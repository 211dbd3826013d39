/* The sending and counting of results. */
#ifndef CUBIND_DAEMON_SERVE_H
#define CUBIND_DAEMON_SERVE_H

#include "daemon/client.h"
#include "daemon/submission.h"
#include "daemon/variant.h"

/* `origin` is COMPILED or COALESCED, or else CACHE for a hit of any kind. */
void reply_send(struct client *client, const struct submission *submission,
		const struct variant *variant, enum origin origin);
/* Returns false if the request only looked, and so is no use of the entry. */
bool reply_count(struct counters *counters, const struct submission *submission,
		 const struct variant *variant, enum origin origin);

#endif
