/*
 * The daemon's state. One thread runs the loop and owns all of it; lanes do what blocks.
 *
 *     server.c  accepts       client.c   reads frames      ask.c       follows one request
 *     index.c   hot entries   check.c    checks a trace    queue.c     decides whose turn it is
 *     job.c     one compile   template.c worker processes  keeper.c    writes to the store
 *     tier.c    bundles and the remote                     command.c   cubinctl's commands
 *     service.c systemd       upgrade.c  replaced programs tenancy.c   locks the directory
 */
#ifndef CUBIND_DAEMON_DAEMON_H
#define CUBIND_DAEMON_DAEMON_H

#include "daemon/config.h"
#include "daemon/counters.h"
#include "daemon/index.h"
#include "daemon/keeper.h"
#include "daemon/monitor.h"
#include "daemon/prefix/prefix.h"
#include "daemon/queue.h"
#include "daemon/server.h"
#include "daemon/service.h"
#include "daemon/template.h"
#include "daemon/upgrade.h"

#define TICK_MS 250

struct client;

struct daemon {
	uv_loop_t loop;
	struct config config;
	struct place place;
	int dir_fd; /* locked: a directory has one daemon */
	struct stat dir_stat;
	struct survey *survey; /* the one under way */
	unsigned surveys;
	struct why inherited_limit; /* one that is too low for a compile; or empty */
	bool hampered; /* a compile has failed under it */
	struct service service;
	struct upgrade upgrade;
	struct counters counters;
	struct store *store;
	struct lane *read_lane;
	struct lane *write_lane;
	struct lane *bundle_lane;
	struct lane *hash_lane;
	struct tier *tier;

	struct server server;
	struct table users; /* by uid */
	struct index index;
	struct keeper keeper;
	struct queue queue;
	struct templates templates;
	struct prefixes prefixes;
	struct list ready; /* asks to advance before the loop next waits */
	struct list jobs;
	uint64_t job_serial;

	uv_prepare_t before_waiting;
	uv_timer_t ticker;
	uv_signal_t signals[3];
	uint64_t last_busy_ms;
	enum {
		DAEMON_SERVING,
		DAEMON_DRAINING,
		DAEMON_FLUSHING,
		DAEMON_CLOSED
	} state;
};

/* Takes the directory, opens the store and listens. Returns 0, or -errno with all undone. */
int daemon_start(struct daemon *daemon, struct why *why);

/* Serves until stopped, and frees all but the config. Returns 0 if the loop closed cleanly. */
int daemon_run(struct daemon *daemon);

/* Turns clients away, cancels compiles, and lets the loop end once all is saved. */
void daemon_stop(struct daemon *daemon);

#endif
