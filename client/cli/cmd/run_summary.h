/* Adds up what became of the compiles of a command that `cubinctl run` runs. */
#ifndef CUBIND_CLIENT_CLI_CMD_RUN_SUMMARY_H
#define CUBIND_CLIENT_CLI_CMD_RUN_SUMMARY_H

#include "client/cli/util/timeline.h"

#include <limits.h>

/* Starts out zeroed. */
struct summary {
	char path[PATH_MAX];
	char outer[PATH_MAX]; /* that of a `run` around this one; or empty */
	int fd;
	struct totals totals;
	uint64_t hits;
	uint64_t compiled; /* misses, and what passed through */
	uint64_t saved_us;
};

/* Makes the file that children write to. These two return CLI_DONE or CLI_FAILED. */
int summary_begin(struct summary *summary);
/* Reads it and removes it. */
int summary_finish(struct summary *summary);

/* One line, to standard error. */
void summary_print(const struct summary *summary);

#endif
