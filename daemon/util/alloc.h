/* Failures that end the daemon. */
#ifndef CUBIND_DAEMON_UTIL_ALLOC_H
#define CUBIND_DAEMON_UTIL_ALLOC_H

#include "daemon/util/log.h"

/*
 * For allocations whose size no client chooses. A daemon that cannot have those ends itself,
 * which its clients survive; large buffers are checked where they are made.
 */
void *must(void *pointer) __attribute__((returns_nonnull));
void must_succeed(int status);

#endif
