#include "daemon/reload.h"

#include "daemon/util/alloc.h"

#include <stdlib.h>

struct reload {
	struct work_item item;
	struct memcache *memcache;
	struct keyring *keyring;
};

/* A file that is missing or damaged gives no keys: keeping the old ones would undo a revocation. */
int load_keys(struct keyring *keyring, const struct config *config, bool lenient, struct why *why)
{
	int r = config->sign_key ? keyring_load_secret(keyring, config->sign_key, why) : 0;

	keyring->serves_others = config->system;
	if (r < 0 && lenient)
		log_error("%s; nothing is signed from now on", why->text);
	for (size_t i = 0; (r == 0 || lenient) && i < config->trust_keys.count; i++) {
		r = keyring_load_trusted(keyring, config->trust_keys.paths[i], why);
		if (r < 0 && lenient)
			log_error("%s; the keys that it no longer gives are revoked", why->text);
	}
	return lenient ? 0 : r;
}

int load_bundles(struct bundles *bundles, const struct config *config, bool lenient,
		 struct why *why)
{
	for (size_t i = 0; i < config->bundles.count; i++) {
		int r = bundles_add(bundles, config->bundles.paths[i], why);
		if (r < 0 && !lenient)
			return r;
	}
	return 0;
}

static void reload_work(struct work_item *item)
{
	const struct reload *reload = CONTAINER_OF(item, struct reload, item);
	const struct memcache *memcache = reload->memcache;
	SCOPED(bundles) fresh = { 0 };
	struct keyring keys = { 0 };
	struct why why;

	load_keys(&keys, memcache->config, true, &why);
	keyring_succeed(reload->keyring, &keys);
	load_bundles(&fresh, memcache->config, true, &why);
	bundles_log_absent(&fresh);
	bundles_swap(memcache->bundles, &fresh);
}

static void reload_done(struct work_item *item)
{
	struct reload *reload = CONTAINER_OF(item, struct reload, item);

	memcache_review(reload->memcache);
	log_info("reloaded; trusted keys: %zu, entries in bundles: %zu",
		 keyring_latest(reload->keyring)->trusted.len / PUBLIC_KEY_SIZE,
		 bundles_entry_count(reload->memcache->bundles));
	free(reload);
}

void reload_start(struct memcache *memcache, struct keyring *keyring)
{
	struct reload *reload = must(malloc(sizeof(*reload)));

	*reload =
		(struct reload){ { .work = reload_work, .done = reload_done }, memcache, keyring };
	workqueue_submit(memcache->bundle_queue, &reload->item);
}
