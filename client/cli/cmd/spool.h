/* Writes down the requests of a command and its children, for `cubinctl prewarm`. */
#ifndef CUBIND_CLIENT_CLI_CMD_SPOOL_H
#define CUBIND_CLIENT_CLI_CMD_SPOOL_H

#include "client/record/read.h"

/* As record_open, and it prints the warnings. */
int record_open_and_warn(struct record *record, const char *path, struct why *why);

/*
 * Call before the command starts: sets the variable that makes child processes record. Both
 * functions report their own failures, and return CLI_DONE or CLI_FAILED.
 */
int record_begin(const char *file, bool append);

/*
 * Call after the command has ended, however it did. Replaces `file` whole or not at all; if not,
 * the spool stays. Any number of processes may append to one file at once.
 */
int record_finish(const char *file, bool append);

#endif
