/* The sending and counting of results. */
#ifndef CUBIND_DAEMON_REQUEST_REPLY_H
#define CUBIND_DAEMON_REQUEST_REPLY_H

#include "daemon/net/connection.h"
#include "daemon/entry/submission.h"
#include "daemon/entry/variant.h"

/* `origin` is COMPILED or COALESCED, or else CACHE for a hit of any kind. */
struct answer {
	const struct submission *submission;
	const struct variant *variant;
	enum origin origin;
	enum ahead ahead;
};

void reply_send(struct connection *client, const struct answer *answer);
/* Whether the request is a use of its entry, as opposed to a look at it. */
bool reply_is_counted(const struct submission *submission);
void reply_count(struct counters *counters, const struct answer *answer);

#endif
