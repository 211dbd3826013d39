/*
 * A client's turn to make an entry, which is to a client-made entry what a job is to a worker's.
 * The client sends the result, and the outline of a trace. The daemon fills that in by the same
 * questions as a hit's, so a file that the user has shown before is not hashed again.
 */
#ifndef CUBIND_DAEMON_REQUEST_LEASE_H
#define CUBIND_DAEMON_REQUEST_LEASE_H

#include "daemon/request/job.h"

/* Sets spec->lease. It ends as a job does, through spec->ended. */
void lease_start(struct job_spec *spec);
/* Whoever waits on the slot then starts over. */
void lease_cancel(struct lease *lease);
/* Takes the MSG_MADE, and the answers after it. Returns false if one is malformed. */
bool lease_answered(struct lease *lease, const struct field *answer);
/* Whether a client that is not silent is making a result that may suit `spec`. */
bool lease_may_suit(const struct job_spec *spec);

#endif
