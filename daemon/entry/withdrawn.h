/* Entries from earlier releases of cubind that may be wrong, wherever they come from. */
#ifndef CUBIND_DAEMON_ENTRY_WITHDRAWN_H
#define CUBIND_DAEMON_ENTRY_WITHDRAWN_H

#include "proto/result.h"
#include "proto/trace.h"

/* Such an entry is never served, and a new compile takes its place. */
bool entry_is_withdrawn(struct span label, const struct trace *trace, const struct result *result);

#endif
