/* Starts a daemon on demand. */
#ifndef CUBIND_CLIENT_RPC_SPAWN_H
#define CUBIND_CLIENT_RPC_SPAWN_H

#include "proto/util/why.h"

/*
 * Makes sure that a daemon listens in `dir`, starting one if need be, however many processes ask
 * at once. `given` is CUBIND_DIR or NULL, from which the daemon finds the same directory.
 * Returns 0 or -errno, within about `timeout_ms`.
 */
int spawn_daemon(const char *dir, const char *given, int timeout_ms, struct why *why);
/* Has a daemon try its settings and exit. Returns 0 or -errno, likewise. */
int spawn_check(const char *given, int timeout_ms, struct why *why);

/* cubinctl's hidden command. Its arguments are the service's pid, and the run as text. */
#define AHEAD_COMMAND "--ahead"

/* Starts the work ahead for this process's run, and ignores errors. */
void spawn_ahead(void);

#endif
