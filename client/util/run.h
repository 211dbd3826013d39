/*
 * The run that this process is part of: one start of a service, with all of its processes. Its
 * first process puts it in the environment.
 */
#ifndef CUBIND_CLIENT_UTIL_RUN_H
#define CUBIND_CLIENT_UTIL_RUN_H

#include "proto/service.h"

#include <stdint.h>
#include <sys/types.h>

#define SERVICE_VARIABLE "CUBIND_SERVICE"
#define WITHOUT_VARIABLE "CUBIND_WITHOUT"

struct run {
	char service[SERVICE_NAME_MAX + 1];
	uint64_t id;
	int64_t started_us; /* since 1970 */
	bool works_ahead;
};

/* When this program was loaded, in microseconds since 1970. */
int64_t run_process_started_us(void);

/* NULL outside a run. */
const struct run *run_current(void);

/* Begins a run of that command, for this process and its children. No other thread may exist. */
bool run_begin(char *const *argv);
/* The same, unless the environment names a run that is still going on on this machine. */
bool run_begin_unless_inherited(char *const *argv);
/* Outside a run, this process is to be one by itself if it ever asks. It makes no system call. */
void run_begin_when_needed(char *const *argv);
/* Outside a run, compilers' commands are one for each process group, with no work ahead. */
void run_join_process_group(const char *name);

/* The run that this process has begun, as text; by which a process of cubind's own joins it. */
const char *run_text(void);
bool run_join(const char *text);

/* True once, in a process that has begun a run in which work is done ahead. */
bool run_take_start(void);

#endif
