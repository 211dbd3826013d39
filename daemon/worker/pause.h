/* What a job does at a pause: it forks as often as the daemon says, until it is resumed. */
#ifndef CUBIND_DAEMON_WORKER_PAUSE_H
#define CUBIND_DAEMON_WORKER_PAUSE_H

#include "proto/stream.h"

/* Returns the next stage, in this process or in a fork, whose `daemon` is then its own. */
struct span pause_until_resumed(struct stream *daemon);

#endif
