#include "daemon/cache/tier.h"

#include "daemon/util/alloc.h"

#include <stdlib.h>

/* Lasts from a slot's first tier_fetch until its first offer, or its release. */
struct slot_fetch {
	struct tier *tier;
	struct slot *slot; /* with a reference while it is REMOTE_ASKING */
	struct fetch *fetch;
	struct list link;
};

int tier_connect(struct tier *tier, const struct config *config, struct counters *counters,
		 struct why *why)
{
	int r = remote_new(&tier->remote, tier->writeback->memcache->loop, config, tier->keyring,
			   counters, why);

	if (r == 0 && !keyring_latest(tier->keyring)->trusted.len)
		log_warn("nothing is read from the remote %s, as there is no --trust-key",
			 remote_label(tier->remote));
	if (r == 0 && !keyring_latest(tier->keyring)->secret)
		log_info("nothing is uploaded to the remote %s, as there is no --sign-key",
			 remote_label(tier->remote));
	return r;
}

/* The slot and its fetch may be gone afterwards. */
static void conclude(struct slot *slot, bool found_new)
{
	slot->remote = found_new ? REMOTE_UNASKED : REMOTE_CLEARED;
	slot_wake(slot);
	slot_unref(slot);
}

static void on_answer(void *context, const struct variants *found, int error)
{
	struct slot_fetch *state = context;

	if (error)
		state->slot->passed_over = (struct passed_over){ error, .in_remote = true };
	for (size_t i = found->count; i--;)
		if (slot_add(state->slot, found->at[i]))
			writeback_put(state->tier->writeback, state->slot, found->at[i],
				      PRINCIPAL_ANYONE);
	conclude(state->slot, found->count > 0);
}

static void end_fetch(struct slot *slot, struct variant *compiled)
{
	struct slot_fetch *state = slot->fetch;

	slot->fetch = NULL;
	list_remove(&state->link);
	fetch_end(state->fetch, compiled);
	free(state);
	if (slot->remote == REMOTE_ASKING)
		conclude(slot, false);
}

static void on_released(struct slot *slot)
{
	end_fetch(slot, NULL);
}

static void begin_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	struct slot_fetch *state = must(malloc(sizeof(*state)));

	*state = (struct slot_fetch){ tier, slot,
				      fetch_new(tier->remote, slot->key, on_answer, state),
				      LIST_INIT(state->link) };
	fetch_prepare(state->fetch, &slot->variants, can_compile);
	list_append(&tier->fetches, &state->link);
	slot->fetch = state;
	slot->released = on_released;
}

bool tier_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	if (slot->remote == REMOTE_UNASKED && tier->remote &&
	    keyring_latest(tier->keyring)->trusted.len) {
		if (!slot->fetch)
			begin_fetch(tier, slot, can_compile);
		slot->remote = fetch_ask(slot->fetch->fetch) ? REMOTE_ASKING : REMOTE_CLEARED;
		if (slot->remote == REMOTE_ASKING)
			slot_ref(slot);
	}
	return slot->remote == REMOTE_ASKING;
}

void tier_offer(struct tier *tier, struct slot *slot, struct variant *variant)
{
	if (slot->fetch && slot->remote != REMOTE_ASKING)
		end_fetch(slot, variant);
	else if (tier->remote)
		fetch_end(fetch_new(tier->remote, variant->key, NULL, NULL), variant);
}

void tier_stop(struct tier *tier, void (*stopped)(void *context), void *context)
{
	struct remote *remote = tier->remote;

	for (struct list *link; (link = list_pop(&tier->fetches));)
		end_fetch(CONTAINER_OF(link, struct slot_fetch, link)->slot, NULL);
	tier->remote = NULL;
	if (remote)
		remote_close(remote, stopped, context);
	else
		stopped(context);
}
