/* A container ends with its command, and its daemon with it. So `run` waits for the uploads. */
#ifndef CUBIND_CLIENT_CLI_CMD_RUN_UPLOADS_H
#define CUBIND_CLIENT_CLI_CMD_RUN_UPLOADS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a daemon that the command starts would upload. */
bool uploads_are_expected(void);
/*
 * Waits for a bounded time, and says so if that was noticeable or anything is left. `terminated_us`
 * is when SIGTERM came, or 0. SIGINT and SIGQUIT must be blocked; either ends the wait.
 */
void uploads_await(uint64_t terminated_us);

#endif
