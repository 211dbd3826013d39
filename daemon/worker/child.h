/* One job, in a fresh fork of the fork server. */
#ifndef CUBIND_DAEMON_WORKER_CHILD_H
#define CUBIND_DAEMON_WORKER_CHILD_H

#include "compiler/run.h"

struct worker_setup {
	struct loaded_compiler compiler;
	uint64_t memory_limit;
	bool sandbox;
};

/* Serves the job on `fd`, which must be the only descriptor above 2. */
_Noreturn void child_run(const struct worker_setup *setup, int fd, bool spare);

#endif
