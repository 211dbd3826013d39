/*
 * The wiring: makes the parts, gives each what it needs, and starts and stops them in order. Only
 * main.c includes this. One thread runs the loop and owns all state; work queues do what blocks.
 */
#ifndef CUBIND_DAEMON_DAEMON_H
#define CUBIND_DAEMON_DAEMON_H

#include "daemon/request/query.h"
#include "daemon/admin/command.h"
#include "daemon/host/monitor.h"
#include "daemon/host/systemd.h"

struct daemon {
	enum {
		DAEMON_SERVING,
		DAEMON_DRAINING,
		DAEMON_FLUSHING,
		DAEMON_CLOSED
	} state;
	uv_loop_t loop;
	uv_prepare_t before_waiting;
	uv_timer_t ticker;
	uv_signal_t signals[3];

	struct config config;
	bool misconfigured; /* daemon_start failed for a setting that is wrong as it is written */
	struct counters counters;
	struct location place;
	struct stat dir_stat;
	struct systemd service;
	struct upgrade upgrade;
	struct scan *scan; /* the one under way */
	unsigned scans;

	struct listener listener;
	struct connections connections;
	struct keyring keyring;
	struct bundles bundles;
	struct memcache memcache;
	struct writeback writeback;
	struct tier tier;
	struct services services;
	struct forkservers forkservers;
	struct scheduler scheduler;
	struct prefixes prefixes;
	struct jobs jobs;
	struct queries queries;
	struct admin admin;
};

/* Takes the directory, opens the store and listens. Returns 0, or -errno with all undone. */
int daemon_start(struct daemon *daemon, struct why *why);
/* Serves until stopped, and frees all but the config. Returns 0 if the loop closed cleanly. */
int daemon_run(struct daemon *daemon);

#endif
