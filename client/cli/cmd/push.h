/* Has the daemon upload entries that its remote lacks. */
#ifndef CUBIND_CLIENT_CLI_CMD_PUSH_H
#define CUBIND_CLIENT_CLI_CMD_PUSH_H

#include "proto/util/arena.h"
#include "proto/util/table.h"
#include "proto/util/why.h"

/* All zero is an empty one. Deinit its arena. */
struct push {
	struct table names; /* each a key and an id, in the arena */
	struct arena arena;

	uint64_t uploaded;
	uint64_t present;
	uint64_t failed;
	struct why trouble; /* of the first that failed, or of the command */
};

void push_add(struct push *push, struct span name);
/* Shows a progress bar. Returns as rpc_command: FAILURE_ABSENT if the daemon uploads nothing. */
int push_run(struct push *push);

#endif
