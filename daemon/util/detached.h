/*
 * A call that may never return, as on an NFS mount whose server is gone. It runs on a thread of its
 * own, which nobody joins, so it must touch nothing but the allocation that it lies at the start
 * of.
 */
#ifndef CUBIND_DAEMON_UTIL_DETACHED_H
#define CUBIND_DAEMON_UTIL_DETACHED_H

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

struct detached {
	void (*work)(struct detached *call);
	_Atomic unsigned refs;
	sem_t returned;
};

/* Where no thread can be had, the call is made at once. */
void detached_start(struct detached *call, void (*work)(struct detached *call));
/* Whether it has returned, by that time at the latest. */
bool detached_wait(struct detached *call, uint64_t timeout_ms);
/* Frees the allocation, now or when the call returns. Accepts NULL. */
void detached_release(struct detached *call);

#endif
