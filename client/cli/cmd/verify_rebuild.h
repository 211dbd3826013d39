/*
 * Has the daemon build an entry again, and compares. The compiler is shown the file system that
 * the entry's trace describes, whatever has appeared since. The store keeps no file's contents, so
 * each is read where the entry's client had it, and used only if its digest is the trace's.
 */
#ifndef CUBIND_CLIENT_CLI_CMD_VERIFY_REBUILD_H
#define CUBIND_CLIENT_CLI_CMD_VERIFY_REBUILD_H

#include "client/cli/util/entries.h"

enum rebuild_outcome {
	REBUILD_SAME,
	REBUILD_DIFFERS,
	REBUILD_SKIPPED,
};

/* Returns one of those, or -errno if the daemon is lost. `why` is set unless it is the same. */
int rebuild_entry(struct whole_entry *entry, struct why *why);

#endif
