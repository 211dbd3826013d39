/* Writes down the requests of a command and its children, for `cubinctl prewarm`. */
#ifndef CUBIND_CLIENT_CLI_RECORD_WRITE_H
#define CUBIND_CLIENT_CLI_RECORD_WRITE_H

/*
 * Call before the command starts: sets the variable that makes child processes record. Both
 * functions report their own failures, and return CLI_DONE or CLI_FAILED.
 */
int record_begin(const char *file);

/* Call after the command has ended, however it did. Replaces `file` whole or not at all. */
int record_finish(const char *file);

#endif
