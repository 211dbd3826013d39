#include "daemon/util/detached.h"

#include "proto/util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#define STACK_SIZE (256 << 10)

static void *run(void *argument)
{
	struct detached *call = argument;

	call->work(call);
	sem_post(&call->returned);
	detached_release(call);
	return NULL;
}

void detached_start(struct detached *call, void (*work)(struct detached *call))
{
	pthread_attr_t attributes;
	pthread_t thread;

	call->work = work;
	call->refs = 2;
	sem_init(&call->returned, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (pthread_create(&thread, &attributes, run, call) != 0)
		run(call);
	pthread_attr_destroy(&attributes);
}

bool detached_wait(struct detached *call, uint64_t timeout_ms)
{
	int64_t until_us = wall_clock_us() + (int64_t)timeout_ms * 1000;
	struct timespec until = { until_us / 1000000, until_us % 1000000 * 1000 };

	while (sem_timedwait(&call->returned, &until) < 0)
		if (errno != EINTR)
			return false;
	sem_post(&call->returned);
	return true;
}

void detached_release(struct detached *call)
{
	if (call && --call->refs == 0)
		free(call);
}
