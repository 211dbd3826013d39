/* A directory has one daemon, which holds a lock on it for as long as it runs. */
#ifndef CUBIND_DAEMON_HOST_DIRLOCK_H
#define CUBIND_DAEMON_HOST_DIRLOCK_H

#include "proto/util/why.h"

#include <stdbool.h>

/*
 * `passed_path` is that of a service manager's socket, or empty. Returns 0, -EBUSY or another
 * -errno. Close *fd either way, unless it is -1.
 */
int dirlock_take(int *fd, const char *dir, const char *passed_path, struct why *why);
/* Whether other users can write to the directory or the store in it, and so plant code. */
bool dirlock_is_shared(int fd);

#endif
