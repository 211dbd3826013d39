/*
 * A service's work ahead. It is a client like any other, in a process of its own beside the
 * service, since only a client can say what its files are.
 */
#ifndef CUBIND_CLIENT_AHEAD_AHEAD_H
#define CUBIND_CLIENT_AHEAD_AHEAD_H

#include <sys/types.h>

/* Leaves the work to go on in the background, until it is done or that process ends. */
void ahead_start(pid_t service);

#endif
