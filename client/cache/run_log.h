/*
 * Every process of a run appends what became of each request to the run's log, for `cubinctl
 * report`. Under `run --summary` it also goes to the file that CUBIND_TALLY names.
 */
#ifndef CUBIND_CLIENT_CACHE_RUN_LOG_H
#define CUBIND_CLIENT_CACHE_RUN_LOG_H

#include "proto/message.h"

#include <limits.h>

#define TALLY_VARIABLE "CUBIND_TALLY"

/* Texts may be NULL when it is written, and are then empty when it is read. */
struct run_event {
	enum origin origin; /* or 0, for the start of a run */
	enum bypass bypass; /* with ORIGIN_IN_PROCESS */
	enum ahead ahead;
	bool is_work_ahead; /* nobody has waited for it */
	const char *compiler;
	const char *name;
	const char *cause; /* why it passed through */
	struct span entry; /* its key and id; or empty */
	uint64_t compile_us; /* what the compiler took when it made the result */
	uint64_t waited_us;

	/* run_log_add fills these in. Times are since 1970. */
	const char *service;
	const char *program;
	int64_t run_started_us;
	int64_t process_started_us;
	int64_t ended_us;
	uint32_t pid;
	uint32_t thread;

	const char *reason; /* one word for the cause; left to the reader */
};

/* The request has just ended. Errors are ignored. */
void run_log_add(const struct run_event *event);
/* Appends events to the tally, as they were encoded. */
void run_log_add_to_tally(struct span events);
/* Steps through a log. The event points into it. */
bool run_log_next(struct reader *log, struct run_event *event);

/* Where this user's logs are. */
bool run_log_directory(char dir[PATH_MAX]);

#endif
