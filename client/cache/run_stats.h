/*
 * Under `cubinctl run`, every process of the command appends what became of each request to the
 * file that CUBIND_TALLY names.
 */
#ifndef CUBIND_CLIENT_CACHE_RUN_STATS_H
#define CUBIND_CLIENT_CACHE_RUN_STATS_H

#include "proto/message.h"

#define RUN_STATS_VARIABLE "CUBIND_TALLY"

struct run_stats_entry {
	uint32_t origin; /* enum origin */
	uint32_t bypass; /* enum bypass, with ORIGIN_IN_PROCESS */
	uint64_t compile_us; /* what the compiler took when it made the result */
	uint64_t waited_us; /* what this request took */
};

/* Does nothing if the variable is unset, and ignores errors. */
void run_stats_append(const struct run_stats_entry *mark);

#endif
