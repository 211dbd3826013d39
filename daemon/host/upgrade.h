/*
 * An upgrade replaces the programs under a running daemon. A worker of another release might not
 * compile what this daemon's keys stand for, so the daemon holds its own open and runs only that.
 */
#ifndef CUBIND_DAEMON_HOST_UPGRADE_H
#define CUBIND_DAEMON_HOST_UPGRADE_H

#include "proto/util/why.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct upgrade {
	int worker_fd;
	char worker[32]; /* the path to execute, which leads to worker_fd */
	char daemon_path[PATH_MAX];
	char worker_path[PATH_MAX];
	uint64_t running_mark; /* of the two files as the daemon found them */
	uint64_t seen_mark;
};

/* Opens worker_fd, which the caller closes. Returns 0 or -errno. */
int upgrade_hold(struct upgrade *upgrade, const char *worker_path, struct why *why);

/* Blocks. Of the programs that are in place now. */
uint64_t upgrade_mark(const struct upgrade *upgrade);
/* Given a mark each second: whether other programs are in place, and have stopped changing. */
bool upgrade_is_installed(struct upgrade *upgrade, uint64_t mark);

#endif
