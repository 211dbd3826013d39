/* Work that a lane does with the remote, over a connection borrowed from those that lie idle. */
#ifndef CUBIND_DAEMON_REMOTE_TASK_H
#define CUBIND_DAEMON_REMOTE_TASK_H

#include "daemon/util/workqueue.h"
#include "daemon/remote/objects.h"

/* What all trips share. */
struct depot {
	struct remote *remote;
	const struct keyring *keyring;
	struct counters *counters;
	uint64_t timeout_us;
	atomic_bool down; /* a trip that has not set out yet does not, unless it is `bold` */
	atomic_bool stop; /* and those under way give up */

	uv_mutex_t mutex;
	struct buf idle; /* an array of struct remote_link * */
};

struct trip {
	int (*work)(struct trip *trip, struct shelf *shelf); /* on the lane */
	void (*done)(struct trip *trip); /* then on the loop */
	bool bold;

	int outcome; /* what `work` returned; -ECANCELED if it was not called */
	char *trouble; /* the shelf's sentences, or NULL; they are freed after `done` */
	char *refusal;

	struct chore chore;
	struct depot *depot;
	struct patience patience;
};

void depot_init(struct depot *depot);
/* Blocks. */
void depot_close_idle(struct depot *depot);
void depot_deinit(struct depot *depot);

void trip_start(struct trip *trip, struct depot *depot, struct lane *lane);
/* Whether it has overrun its time, as only a stuck name lookup can make it do. */
bool trip_is_overdue(const struct trip *trip);

#endif
