/* Runs one recorded command through the cache again, in an overlay that has its recorded files. */
#ifndef CUBIND_CLIENT_RECORD_REBUILD_H
#define CUBIND_CLIENT_RECORD_REBUILD_H

#include "client/program/launcher.h"
#include "client/record/command.h"

/*
 * Call it in a process of its own, since it takes over the signals. `out` is in shared memory, and
 * `flags` are enum compile_flag. The program's messages go to the standard streams.
 */
void rebuild_run(struct launcher_outcome *out, const struct record_command *command,
		 unsigned flags);

#endif
