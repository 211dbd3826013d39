/* The commands that look at entries and misses: ls, show, explain and verify. */
#ifndef CUBIND_DAEMON_ADMIN_INSPECT_H
#define CUBIND_DAEMON_ADMIN_INSPECT_H

#include "daemon/admin/command.h"
#include "daemon/store/catalog.h"

/* Finds the one entry that a prefix names; or fails the call. */
bool inspect_resolve(struct command_call *call, const char *prefix, struct entries *found);

#endif
