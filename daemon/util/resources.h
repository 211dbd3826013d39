/* How much of the machine this process may use: its affinity mask and its cgroups count. */
#ifndef CUBIND_DAEMON_UTIL_RESOURCES_H
#define CUBIND_DAEMON_UTIL_RESOURCES_H

#include "proto/util/why.h"

#include <stdint.h>

struct resources {
	uint64_t cpus;
	uint64_t memory;
};

/* `root` goes before /proc and /sys; it is "" but in tests. */
struct resources resources_limits(const char *root);

/*
 * One worker for each CPU, as long as each has a gigabyte; at least one. Of many CPUs one is left
 * for hits, which would otherwise wait for a compile's time slice to end.
 */
uint64_t resources_workers(struct resources machine);

/*
 * A daemon serves others than the process whose limits it has inherited. This raises those as far
 * as it may, and names in `tight` a hard one that still leaves a compile less than it is to have.
 */
void resources_raise_limits(uint64_t compile_memory, uint64_t compile_ms, struct why *tight);

#endif
