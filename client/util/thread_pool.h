/*
 * Runs tasks on threads of the library's own, which exist only while there is work and block all
 * signals. Each mostly waits for the daemon, so there are more of them than cores.
 */
#ifndef CUBIND_CLIENT_UTIL_THREAD_POOL_H
#define CUBIND_CLIENT_UTIL_THREAD_POOL_H

#include "proto/util/list.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>

struct task {
	/* May be called again in the child of a fork that caught it running; must start afresh. */
	void (*run)(struct task *task);
	void (*destroy)(struct task *task);
	atomic_bool abandoned;
	/* By monotonic_us; or 0. From then on the task counts as done, though it runs on. */
	uint64_t deadline_us;
	uint64_t identity; /* of a task with a deadline: the same for those that do the same work */

	/* The rest is the pool's, under process_lock. */
	struct list link;
	enum {
		TASK_QUEUED,
		TASK_RUNNING,
		TASK_DONE
	} state;
	struct list in_detached;
	bool timed;
	bool released;
	unsigned generation; /* of the process in which it was queued */
	sem_t finished;
	int event_fd;
};

/* Never fails: with no thread to be had, the task runs at once. */
void pool_submit(struct task *task);
bool pool_is_done(struct task *task);
/* A descriptor that turns readable when the task is done, or -1 if descriptors are short. */
int pool_event_fd(struct task *task);
/*
 * Runs the task on this thread if no other has begun it, so tasks may wait for tasks. Returns false
 * if its deadline came first.
 */
bool pool_wait(struct task *task);
/* For a running task that must not be left behind. Returns false if it is too late. */
bool pool_drop_deadline(struct task *task);
/*
 * Like pool_release, but the task is abandoned only if another with its identity was detached.
 * Until it is done, new tasks with that identity and a deadline wait for it.
 */
void pool_detach(struct task *task);
/* Destroys the task, now or when it finishes. */
void pool_release(struct task *task);

#endif
