#include "daemon/remote/fetch_steps.h"

#include "proto/util/clock.h"

#include <string.h>

#define BATCH_MAX 16
/* Nodes whose files differ need different variants, and should not all queue for one lease. */
#define WAITS_MAX 3

static bool is_known(const struct fetch_steps *steps, const uint8_t *id)
{
	for (size_t at = 0; at < steps->known.len; at += DIGEST_SIZE)
		if (memcmp(steps->known.data + at, id, DIGEST_SIZE) == 0)
			return true;
	return false;
}

/*
 * The latest variant is the likeliest, so it goes alone, and each batch is twice the last. A long
 * index gets one time-out's worth of fetching in all.
 */
static int fetch_batch(struct fetch_steps *steps, struct objects *objects)
{
	int r = 0;

	while (r == 0 && steps->found.count <= steps->batch && steps->fetched < steps->listed.len &&
	       steps->fetching_us < objects->link->deadline->timeout_us) {
		const uint8_t *id = steps->listed.data + steps->fetched;
		uint64_t started = monotonic_us();
		steps->fetched += DIGEST_SIZE;
		if (!is_known(steps, id))
			r = objects_fetch(objects, steps->key, id, &steps->found);
		steps->fetching_us += monotonic_us() - started;
	}
	if (steps->found.count && 2 * steps->batch + 1 < BATCH_MAX)
		steps->batch = 2 * steps->batch + 1;
	return r;
}

static int look(struct fetch_steps *steps, struct objects *objects)
{
	int r = objects_look(objects, steps->key, &steps->found, &steps->listed);

	steps->looked = true;
	steps->fetched = 0;
	if (steps->found.count && is_known(steps, steps->found.at[0]->id))
		variants_deinit(&steps->found);
	return r;
}

/* Returns 0 to go on searching, STEP_WAIT or -errno. */
static int settle(struct fetch_steps *steps, struct objects *objects)
{
	/* Without a signing key it could not deliver what others would wait for. */
	bool take = objects->keyring->secret && !steps->waiting;
	int r = objects_lease(objects, steps->key, take ? LEASE_TAKE : LEASE_LOOK);

	if (r < 0)
		return r;
	if (r == BACKEND_HELD && (steps->waiting || steps->waits++ < WAITS_MAX)) {
		steps->waiting = true;
		return STEP_WAIT;
	}
	if (steps->waiting) {
		steps->fetching_us = steps->batch = 0;
		steps->waiting = steps->looked = false;
		return 0;
	}
	steps->settled = true;
	steps->leased = take && r == 0;
	/* A holder may have come and gone since the look. A bad entry is not worth a second. */
	steps->looked = r != 0 || objects->refusal.text[0];
	return 0;
}

int fetch_steps_next(struct fetch_steps *steps, struct objects *objects)
{
	int r = 0;

	variants_deinit(&steps->found);
	while (r == 0) {
		if (!steps->looked)
			r = look(steps, objects);
		if (r == 0)
			r = fetch_batch(steps, objects);
		if (objects->refusal_error)
			steps->refusal_error = objects->refusal_error;
		for (size_t i = 0; i < steps->found.count; i++)
			buf_append(&steps->known, steps->found.at[i]->id, DIGEST_SIZE);
		if (r == 0 && steps->found.count)
			return STEP_FOUND;
		if (r == 0 && (steps->settled || !steps->use_leases))
			return STEP_COMPILE;
		if (r == 0)
			r = settle(steps, objects);
	}
	return r;
}

void fetch_steps_deinit(struct fetch_steps *steps)
{
	variants_deinit(&steps->found);
	buf_deinit(&steps->known);
	buf_deinit(&steps->listed);
}
