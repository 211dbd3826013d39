/* A progress bar on standard error, if that is a terminal. */
#ifndef CUBIND_CLIENT_CLI_UTIL_PROGRESS_H
#define CUBIND_CLIENT_CLI_UTIL_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
	bool wanted;
	bool shown;
	uint64_t started_us;
	uint64_t drawn_us;
};

void progress_init(struct progress *bar);
/* `fraction` is of the work, which the count of steps need not reflect. */
void progress_show(struct progress *bar, size_t done, size_t total, double fraction);
/* Call before printing anything else. */
void progress_erase(struct progress *bar);

#endif
