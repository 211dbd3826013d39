#include "daemon/tier.h"

#include "daemon/daemon.h"
#include "daemon/remote/courier.h"
#include "daemon/share/transfer.h"
#include "proto/row.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct tier {
	struct daemon *daemon;
	struct keyring keyring;
	struct mounts mounts;
	struct courier *courier; /* NULL without a remote */
	struct table fetches; /* by key */
	struct list all_fetches;
	void (*stopped)(struct daemon *daemon);
};

/* Lasts from a slot's first tier_fetch until its first offer, or its release. */
struct fetch {
	uint8_t key[DIGEST_SIZE];
	struct list link;
	struct errand *errand;
	struct slot *slot; /* while it awaits `fetched`; else NULL */
	void (*fetched)(struct slot *slot, bool found_new);
};

static void export_work(struct call *call)
{
	transfer_export(call, &call->daemon->tier->keyring, &call->daemon->tier->mounts);
}

static void import_work(struct call *call)
{
	transfer_import(call, &call->daemon->tier->keyring);
}

const struct command_handler tier_commands[] = {
	{ .name = "export", .work = export_work },
	{ .name = "import", .admin_only = true, .work = import_work },
	{ 0 },
};

static int open_remote(struct tier *tier, struct why *why)
{
	struct daemon *daemon = tier->daemon;
	bool reads = tier->keyring.trusted.len, writes = tier->keyring.secret;
	int r = courier_new(&tier->courier, &daemon->loop, &daemon->config, &tier->keyring,
			    &daemon->counters, why);

	if (r == 0 && !reads)
		log_warn("nothing is read from the remote %s, as there is no --trust-key",
			 courier_label(tier->courier));
	if (r == 0 && !writes)
		log_info("nothing is uploaded to the remote %s, as there is no --sign-key",
			 courier_label(tier->courier));
	return r;
}

int tier_open(struct tier **out, struct daemon *daemon, struct why *why)
{
	struct tier *tier = must(calloc(1, sizeof(*tier)));
	const struct config *config = &daemon->config;
	int r = config->sign_key ? keyring_load_secret(&tier->keyring, config->sign_key, why) : 0;

	tier->daemon = daemon;
	list_init(&tier->all_fetches);
	for (size_t i = 0; r == 0 && i < config->trust_keys.count; i++)
		r = keyring_load_trusted(&tier->keyring, config->trust_keys.paths[i], why);
	for (size_t i = 0; r == 0 && i < config->bundles.count; i++)
		r = mounts_add(&tier->mounts, config->bundles.paths[i], why);
	if (r == 0 && config->remote)
		r = open_remote(tier, why);
	if (r < 0)
		tier_free(tier);
	*out = r < 0 ? NULL : tier;
	return r;
}

void tier_free(struct tier *tier)
{
	if (!tier)
		return;
	table_deinit(&tier->fetches, NULL);
	mounts_deinit(&tier->mounts);
	keyring_deinit(&tier->keyring);
	free(tier);
}

bool tier_may_find(const struct tier *tier, const uint8_t key[DIGEST_SIZE])
{
	return mounts_may_have(&tier->mounts, key);
}

void tier_find(struct tier *tier, const uint8_t key[DIGEST_SIZE], struct variants *out)
{
	mounts_find(&tier->mounts, key, &tier->keyring, &tier->daemon->counters, out);
}

bool tier_has_remote(const struct tier *tier)
{
	return tier->courier && tier->keyring.trusted.len;
}

/* The fetch may be gone afterwards. */
static void conclude(struct fetch *fetch, bool found_new)
{
	struct slot *slot = fetch->slot;

	fetch->slot = NULL;
	fetch->fetched(slot, found_new);
}

static void on_answer(void *context, const struct variants *found)
{
	struct fetch *fetch = context;

	for (size_t i = found->count; i--;)
		if (slot_add(fetch->slot, found->at[i]))
			keeper_put(fetch->slot, found->at[i], STORE_ANYONE);
	conclude(fetch, found->count > 0);
}

void tier_fetch(struct tier *tier, struct slot *slot, bool can_compile,
		void (*fetched)(struct slot *slot, bool found_new))
{
	struct fetch *fetch = table_get(&tier->fetches, span_of(slot->key, DIGEST_SIZE));

	if (!fetch) {
		fetch = must(calloc(1, sizeof(*fetch)));
		memcpy(fetch->key, slot->key, DIGEST_SIZE);
		fetch->errand = errand_new(tier->courier, slot->key, on_answer, fetch);
		if (!can_compile)
			errand_forgo_lease(fetch->errand);
		for (size_t i = 0; i < slot->variants.count; i++)
			errand_skip(fetch->errand, slot->variants.at[i]->id);
		list_init(&fetch->link);
		list_append(&tier->all_fetches, &fetch->link);
		must_succeed(table_add(&tier->fetches, span_of(fetch->key, DIGEST_SIZE), fetch));
	}
	fetch->slot = slot;
	fetch->fetched = fetched;
	if (!errand_ask(fetch->errand))
		conclude(fetch, false);
}

static void end_fetch(struct tier *tier, struct fetch *fetch, struct variant *compiled)
{
	table_remove(&tier->fetches, span_of(fetch->key, DIGEST_SIZE));
	list_remove(&fetch->link);
	errand_end(fetch->errand, compiled);
	if (fetch->slot)
		conclude(fetch, false);
	free(fetch);
}

void tier_offer(struct tier *tier, struct variant *variant)
{
	struct fetch *fetch = table_get(&tier->fetches, span_of(variant->key, DIGEST_SIZE));

	if (fetch && !fetch->slot)
		end_fetch(tier, fetch, variant);
	else if (tier->courier)
		errand_end(errand_new(tier->courier, variant->key, NULL, NULL), variant);
}

void tier_release(struct tier *tier, const uint8_t key[DIGEST_SIZE])
{
	struct fetch *fetch =
		tier->fetches.count ? table_get(&tier->fetches, span_of(key, DIGEST_SIZE)) : NULL;

	if (fetch)
		end_fetch(tier, fetch, NULL);
}

static void on_courier_closed(void *context)
{
	struct tier *tier = context;

	tier->stopped(tier->daemon);
}

void tier_stop(struct tier *tier, void (*stopped)(struct daemon *daemon))
{
	struct courier *courier = tier->courier;

	while (!list_empty(&tier->all_fetches))
		end_fetch(tier, CONTAINER_OF(tier->all_fetches.next, struct fetch, link), NULL);
	tier->courier = NULL;
	tier->stopped = stopped;
	if (courier)
		courier_close(courier, on_courier_closed, tier);
	else
		stopped(tier->daemon);
}

void tier_put_stats(const struct tier *tier, struct buf *row)
{
	row_put_text(row, "remote", tier->courier ? courier_label(tier->courier) : "");
	row_put_number(row, "bundle_entries", mounts_entry_count(&tier->mounts));
	row_put_number(row, "remote_up", tier->courier && courier_is_up(tier->courier));
	row_put_number(row, "remote_backlog", tier->courier ? courier_backlog(tier->courier) : 0);
}

void tier_put_remote_health(struct tier *tier, bool probe, struct buf *row)
{
	row_put_number(row, "trusted_keys", tier->keyring.trusted.len / PUBLIC_KEY_SIZE);
	row_put_number(row, "signs", tier->keyring.secret != NULL);
	if (!tier->courier)
		return;
	if (probe)
		courier_probe(tier->courier);
	const char *trouble = courier_probe_outcome(tier->courier);
	row_put_number(row, "probing", !trouble);
	row_put_text(row, "trouble", trouble);
}

bool tier_look_at_bundle(struct tier *tier, size_t index, struct mount_health *out)
{
	return mounts_look_at(&tier->mounts, index, out);
}
