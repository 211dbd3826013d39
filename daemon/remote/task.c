#include "daemon/remote/task.h"

#include "proto/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define OVERDUE_US 500000

void depot_init(struct depot *depot)
{
	must_succeed(uv_mutex_init(&depot->mutex));
}

/* The one used last, so that a quiet daemon keeps to one connection. */
static struct remote_link *take_idle(struct depot *depot)
{
	void *link = NULL;

	uv_mutex_lock(&depot->mutex);
	if (depot->idle.len) {
		depot->idle.len -= sizeof(link);
		memcpy(&link, depot->idle.data + depot->idle.len, sizeof(link));
	}
	uv_mutex_unlock(&depot->mutex);
	return link;
}

static void leave_idle(struct depot *depot, void *link)
{
	uv_mutex_lock(&depot->mutex);
	buf_append(&depot->idle, &link, sizeof(link));
	must_succeed(depot->idle.failed ? -ENOMEM : 0);
	uv_mutex_unlock(&depot->mutex);
}

void depot_close_idle(struct depot *depot)
{
	for (struct remote_link *link; (link = take_idle(depot));)
		remote_link_free(link);
}

void depot_deinit(struct depot *depot)
{
	depot_close_idle(depot);
	buf_deinit(&depot->idle);
	uv_mutex_destroy(&depot->mutex);
	remote_free(depot->remote);
}

static void trip_work(struct chore *chore)
{
	struct trip *trip = CONTAINER_OF(chore, struct trip, chore);
	struct depot *depot = trip->depot;

	if (depot->stop || (depot->down && !trip->bold))
		return;
	struct shelf shelf = { .link = take_idle(depot),
			       .keyring = depot->keyring,
			       .counters = depot->counters,
			       .patience = &trip->patience };
	if (!shelf.link)
		shelf.link = must(remote_link_new(depot->remote));
	trip->outcome = trip->work(trip, &shelf);
	/* At once, or this thread would set out on the next trip before the loop had heard. */
	if (trip->outcome < 0)
		depot->down = true;
	trip->trouble = shelf.why.text[0] ? must(strdup(shelf.why.text)) : NULL;
	trip->refusal = shelf.refusal.text[0] ? must(strdup(shelf.refusal.text)) : NULL;
	leave_idle(depot, shelf.link);
}

static void trip_done(struct chore *chore)
{
	struct trip *trip = CONTAINER_OF(chore, struct trip, chore);
	char *trouble = trip->trouble, *refusal = trip->refusal;

	trip->done(trip);
	free(trouble);
	free(refusal);
}

void trip_start(struct trip *trip, struct depot *depot, struct lane *lane)
{
	trip->chore = (struct chore){ .work = trip_work, .done = trip_done };
	trip->depot = depot;
	trip->outcome = -ECANCELED;
	trip->trouble = trip->refusal = NULL;
	trip->patience = (struct patience){ .timeout_us = depot->timeout_us, .stop = &depot->stop };
	lane_submit(lane, &trip->chore);
}

bool trip_is_overdue(const struct trip *trip)
{
	uint64_t deadline = trip->patience.deadline_us;

	return deadline && monotonic_us() > deadline + OVERDUE_US;
}
