#include "daemon/cache/tier.h"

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
	struct slot *slot = context;

	if (error)
		slot->passed_over = (struct passed_over){ error, .in_remote = true };
	for (size_t i = found->count; i--;)
		if (slot_add(slot, found->at[i]))
			writeback_put(slot->tier->writeback, slot, found->at[i], PRINCIPAL_ANYONE);
	conclude(slot, found->count > 0);
}

static void end_fetch(struct slot *slot, struct variant *compiled)
{
	struct fetch *fetch = slot->fetch;

	slot->fetch = NULL;
	list_remove(&slot->in_tier);
	fetch_end(fetch, compiled);
	if (slot->remote == REMOTE_ASKING)
		conclude(slot, false);
}

static void on_released(struct slot *slot)
{
	end_fetch(slot, NULL);
}

static void begin_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	slot->fetch = fetch_new(tier->remote, slot->key, on_answer, slot);
	fetch_prepare(slot->fetch, &slot->variants, can_compile);
	slot->tier = tier;
	slot->released = on_released;
	list_init(&slot->in_tier);
	list_append(&tier->fetches, &slot->in_tier);
}

bool tier_fetch(struct tier *tier, struct slot *slot, bool can_compile)
{
	if (slot->remote == REMOTE_UNASKED && tier->remote &&
	    keyring_latest(tier->keyring)->trusted.len) {
		if (!slot->fetch)
			begin_fetch(tier, slot, can_compile);
		slot->remote = fetch_ask(slot->fetch) ? REMOTE_ASKING : REMOTE_CLEARED;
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
		end_fetch(CONTAINER_OF(link, struct slot, in_tier), NULL);
	tier->remote = NULL;
	if (remote)
		remote_close(remote, stopped, context);
	else
		stopped(context);
}
