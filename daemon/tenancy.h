/* A directory has one daemon, which holds a lock on it for as long as it runs. */
#ifndef CUBIND_DAEMON_TENANCY_H
#define CUBIND_DAEMON_TENANCY_H

#include "proto/why.h"

#include <stdbool.h>

struct daemon;

/* Opens and locks the directory as daemon->dir_fd. Returns 0, -EBUSY or another -errno. */
int tenancy_take(struct daemon *daemon, struct why *why);
/* Whether other users can write to the directory or the store in it, and so plant code. */
bool tenancy_is_shared(const struct daemon *daemon);

#endif
