#include "daemon/cache/tier.h"

#include <stdlib.h>

/* Lasts from a slot's first tier_fetch until its first offer, or its release. */
struct fetch {
	struct tier *tier;
	struct slot *slot; /* with a reference while it is REMOTE_ASKING */
	struct errand *errand;
	struct list link;
};

int tier_connect(struct tier *tier, const struct config *config, struct counters *counters,
		 struct why *why)
{
	int r = courier_new(&tier->courier, tier->keeper->index->loop, config, tier->keyring,
			    counters, why);

	if (r == 0 && !tier->keyring->trusted.len)
		log_warn("nothing is read from the remote %s, as there is no --trust-key",
			 courier_label(tier->courier));
	if (r == 0 && !tier->keyring->secret)
		log_info("nothing is uploaded to the remote %s, as there is no --sign-key",
			 courier_label(tier->courier));
	return r;
}

/* The slot and its fetch may be gone afterwards. */
static void conclude(struct slot *slot, bool found_new)
{
	slot->remote = found_new ? REMOTE_UNASKED : REMOTE_CLEARED;
	slot_wake(slot);
	slot_unref(slot);
}

static void on_answer(void *context, const struct variants *found)
{
	struct fetch *fetch = context;

	for (size_t i = found->count; i--;)
		if (slot_add(fetch->slot, found->at[i]))
			keeper_put(fetch->tier->keeper, fetch->slot, found->at[i], STORE_ANYONE);
	conclude(fetch->slot, found->count > 0);
}

static void end_fetch(struct slot *slot, struct variant *compiled)
{
	struct fetch *fetch = slot->fetch;

	slot->fetch = NULL;
	list_remove(&fetch->link);
	errand_end(fetch->errand, compiled);
	free(fetch);
	if (slot->remote == REMOTE_ASKING)
		conclude(slot, false);
}

static void on_released(struct slot *slot)
{
	end_fetch(slot, NULL);
}

static void begin_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	struct fetch *fetch = must(malloc(sizeof(*fetch)));

	*fetch = (struct fetch){ tier, slot, errand_new(tier->courier, slot->key, on_answer, fetch),
				 LIST_INIT(fetch->link) };
	if (!can_compile)
		errand_forgo_lease(fetch->errand);
	for (size_t i = 0; i < slot->variants.count; i++)
		errand_skip(fetch->errand, slot->variants.at[i]->id);
	list_append(&tier->fetches, &fetch->link);
	slot->fetch = fetch;
	slot->released = on_released;
}

bool tier_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	if (slot->remote == REMOTE_UNASKED && tier->courier && tier->keyring->trusted.len) {
		if (!slot->fetch)
			begin_fetch(tier, slot, can_compile);
		slot->remote = errand_ask(slot->fetch->errand) ? REMOTE_ASKING : REMOTE_CLEARED;
		if (slot->remote == REMOTE_ASKING)
			slot_ref(slot);
	}
	return slot->remote == REMOTE_ASKING;
}

void tier_offer(struct tier *tier, struct slot *slot, struct variant *variant)
{
	if (slot->fetch && slot->remote != REMOTE_ASKING)
		end_fetch(slot, variant);
	else if (tier->courier)
		errand_end(errand_new(tier->courier, variant->key, NULL, NULL), variant);
}

void tier_stop(struct tier *tier, void (*stopped)(void *context), void *context)
{
	struct courier *courier = tier->courier;

	for (struct list *link; (link = list_pop(&tier->fetches));)
		end_fetch(CONTAINER_OF(link, struct fetch, link)->slot, NULL);
	tier->courier = NULL;
	if (courier)
		courier_close(courier, stopped, context);
	else
		stopped(context);
}
