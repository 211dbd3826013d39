/* cubind's background processes become children of a container's PID 1, or of a subreaper. */
#ifndef CUBIND_PROTO_ORPHAN_H
#define CUBIND_PROTO_ORPHAN_H

#include <stdbool.h>

/* The name that a service's work ahead has in the list of processes. */
#define AHEAD_PROCESS_NAME "cubind-ahead"

/* Whether the parent is blocked until a child ends, and has no children but cubind's. */
bool orphan_is_awaited(void);

#endif
