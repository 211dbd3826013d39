#include "daemon/remote/fetch_steps.h"

#include "proto/stream.h"

#include <string.h>

#define BATCH_MAX 16
/* Nodes whose files differ need different variants, and should not all queue for one lease. */
#define WAITS_MAX 3

static bool is_known(const struct search *search, const uint8_t *id)
{
	for (size_t at = 0; at < search->known.len; at += DIGEST_SIZE)
		if (memcmp(search->known.data + at, id, DIGEST_SIZE) == 0)
			return true;
	return false;
}

/*
 * The latest variant is the likeliest, so it goes alone, and each batch is twice the last. A long
 * index gets one time-out's worth of fetching in all.
 */
static int fetch_batch(struct search *search, struct shelf *shelf)
{
	int r = 0;

	while (r == 0 && search->found.count <= search->batch &&
	       search->fetched < search->listed.len &&
	       search->fetching_us < shelf->patience->timeout_us) {
		const uint8_t *id = search->listed.data + search->fetched;
		uint64_t started = monotonic_us();
		search->fetched += DIGEST_SIZE;
		if (!is_known(search, id))
			r = shelf_fetch(shelf, search->key, id, &search->found);
		search->fetching_us += monotonic_us() - started;
	}
	if (search->found.count && 2 * search->batch + 1 < BATCH_MAX)
		search->batch = 2 * search->batch + 1;
	return r;
}

static int look(struct search *search, struct shelf *shelf)
{
	int r = shelf_look(shelf, search->key, &search->found, &search->listed);

	search->looked = true;
	search->fetched = 0;
	if (search->found.count && is_known(search, search->found.at[0]->id))
		variants_deinit(&search->found);
	return r;
}

/* Returns 0 to go on searching, SEARCH_WAIT or -errno. */
static int settle(struct search *search, struct shelf *shelf)
{
	/* Without a signing key it could not deliver what others would wait for. */
	bool take = shelf->keyring->secret && !search->waiting;
	int r = shelf_lease(shelf, search->key, take ? LEASE_TAKE : LEASE_LOOK, LEASE_MS);

	if (r < 0)
		return r;
	if (r == REMOTE_HELD && (search->waiting || search->waits++ < WAITS_MAX)) {
		search->waiting = true;
		return SEARCH_WAIT;
	}
	if (search->waiting) {
		search->fetching_us = search->batch = 0;
		search->waiting = search->looked = false;
		return 0;
	}
	search->settled = true;
	search->leased = take && r == 0;
	/* A holder may have come and gone since the look. A bad entry is not worth a second. */
	search->looked = r != 0 || shelf->refusal.text[0];
	return 0;
}

int search_step(struct search *search, struct shelf *shelf)
{
	int r = 0;

	variants_deinit(&search->found);
	while (r == 0) {
		if (!search->looked)
			r = look(search, shelf);
		if (r == 0)
			r = fetch_batch(search, shelf);
		for (size_t i = 0; i < search->found.count; i++)
			buf_append(&search->known, search->found.at[i]->id, DIGEST_SIZE);
		if (r == 0 && search->found.count)
			return SEARCH_FOUND;
		if (r == 0 && (search->settled || !search->use_leases))
			return SEARCH_COMPILE;
		if (r == 0)
			r = settle(search, shelf);
	}
	return r;
}

void search_deinit(struct search *search)
{
	variants_deinit(&search->found);
	buf_deinit(&search->known);
	buf_deinit(&search->listed);
}
