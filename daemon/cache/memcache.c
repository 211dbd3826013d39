#include "daemon/cache/memcache.h"

#include <assert.h>
#include "proto/limits.h"
#include "daemon/util/alloc.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_MAX (128 * MIB)
#define UNUSED_MS 20000
/* This much stays however long it goes unused. */
#define HOT_MEMORY (8 * MIB)

struct load {
	struct work_item item;
	struct slot *slot;
	enum slot_reading source;
	struct variants found;
	int bundle_error;
	struct variant *variant; /* whose result to read; NULL to find the key's variants */
	struct blob *result;
};

void memcache_init(struct memcache *memcache)
{
	list_init(&memcache->unused);
	list_init(&memcache->woken);
}

static void slot_free(void *pointer)
{
	struct slot *slot = pointer;

	variants_deinit(&slot->variants);
	free(slot);
}

void memcache_deinit(struct memcache *memcache)
{
	table_deinit(&memcache->slots, slot_free);
}

static void drop(struct memcache *memcache, struct slot *slot)
{
	list_remove(&slot->unused);
	table_remove(&memcache->slots, span_of(slot->key, DIGEST_SIZE));
	memcache->memory -= slot->memory;
	memcache->needs_trim = true;
	slot_free(slot);
}

static void drop_unused(struct memcache *memcache, uint64_t used_before_ms, size_t kept)
{
	list_for_each (link, &memcache->unused) {
		struct slot *slot = CONTAINER_OF(link, struct slot, unused);
		if (memcache->memory <= (slot->used_ms < used_before_ms ? kept : MEMORY_MAX))
			break;
		drop(memcache, slot);
	}
}

void memcache_tick(struct memcache *memcache, bool idle)
{
	uint64_t now = uv_now(memcache->loop);

	drop_unused(memcache, now > UNUSED_MS ? now - UNUSED_MS : 0,
		    memcache->config->without & SPEEDUP_HOT ? 0 : HOT_MEMORY);
	if (memcache->needs_trim && idle) {
		memcache->needs_trim = false;
		malloc_trim(0);
	}
}

static void slot_recount(struct slot *slot)
{
	size_t memory = sizeof(*slot);

	for (size_t i = 0; i < slot->variants.count; i++)
		memory += variant_memory(slot->variants.at[i]);
	slot->memcache->memory += memory - slot->memory;
	slot->memcache->needs_trim = true;
	slot->memory = memory;
}

static void remove_at(struct slot *slot, size_t at)
{
	struct variants *variants = &slot->variants;

	if (at == variants->count)
		return;
	variant_unref(variants->at[at]);
	memmove(&variants->at[at], &variants->at[at + 1],
		(--variants->count - at) * sizeof(struct variant *));
	slot_recount(slot);
}

void slot_promote(struct slot *slot, const struct variant *variant)
{
	struct variant **at = slot->variants.at;
	size_t position = variants_index_of(&slot->variants, variant->id);

	if (position == 0 || position == slot->variants.count)
		return;
	struct variant *moved = at[position];
	memmove(&at[1], &at[0], position * sizeof(struct variant *));
	at[0] = moved;
}

bool slot_add(struct slot *slot, struct variant *variant)
{
	if (variant->replaces)
		remove_at(slot, variants_index_of(&slot->variants, variant->id));
	if (variant->withdrawn || source_is_revoked(&variant->source, slot->memcache->keyring) ||
	    variants_index_of(&slot->variants, variant->id) < slot->variants.count)
		return false;
	variant->serial = ++slot->serial;
	variants_add(&slot->variants, variant_ref(variant));
	slot_promote(slot, variant);
	if (slot->variants.count > (size_t)2 * STORE_VARIANTS_MAX)
		remove_at(slot, slot->variants.count - 1);
	slot_recount(slot);
	slot_wake(slot);
	return true;
}

void waiter_wake(struct waiter *waiter, struct memcache *memcache)
{
	if (list_empty(&waiter->in_woken))
		list_append(&memcache->woken, &waiter->in_woken);
}

void slot_wake(struct slot *slot)
{
	list_for_each (link, &slot->waiters)
		waiter_wake(CONTAINER_OF(link, struct waiter, in_slot), slot->memcache);
}

static void load_work(struct work_item *item)
{
	struct load *load = CONTAINER_OF(item, struct load, item);
	struct memcache *memcache = load->slot->memcache;

	if (load->variant)
		load->result = store_read_result(memcache->store, load->variant->id);
	else if (load->source == SLOT_READING_STORE)
		store_find(memcache->store, load->slot->key, &load->found);
	else
		load->bundle_error = bundles_find(memcache->bundles, load->slot->key, &load->found);
}

static void take_result(struct slot *slot, struct variant *variant, struct blob *result)
{
	variant->loading = false;
	variant->lost = !result || variant_set_result(variant, result) < 0 || variant->withdrawn;
	size_t at = variants_index_of(&slot->variants, variant->id);
	if (variant->lost && at < slot->variants.count && slot->variants.at[at] == variant)
		remove_at(slot, at);
	slot_recount(slot);
}

static void start_load(struct slot *slot, struct variant *variant, enum slot_reading source);

static void load_done(struct work_item *item)
{
	struct load *load = CONTAINER_OF(item, struct load, item);
	struct slot *slot = load->slot;

	if (load->variant)
		take_result(slot, load->variant, load->result);
	else if (load->source == SLOT_READING_STORE &&
		 bundles_may_have(slot->memcache->bundles, slot->key))
		start_load(slot, NULL, SLOT_READING_BUNDLES);
	else
		slot->reading = SLOT_READ;
	if (load->bundle_error)
		slot->passed_over = (struct passed_over){ .error = load->bundle_error };
	for (size_t i = load->found.count; i--;)
		slot_add(slot, load->found.at[i]);
	slot_wake(slot);

	slot_unref(slot);
	variants_deinit(&load->found);
	variant_unref(load->variant);
	blob_unref(load->result);
	free(load);
}

static void start_load(struct slot *slot, struct variant *variant, enum slot_reading source)
{
	struct memcache *memcache = slot->memcache;
	struct load *load = must(calloc(1, sizeof(*load)));

	load->item = (struct work_item){ .work = load_work, .done = load_done };
	load->slot = slot_ref(slot);
	load->variant = variant;
	load->source = source;
	if (!variant)
		slot->reading = source;
	workqueue_submit(source == SLOT_READING_STORE ? memcache->read_queue
						      : memcache->bundle_queue,
			 &load->item);
}

void slot_load_result(struct slot *slot, struct variant *variant)
{
	if (!variant->loading)
		start_load(slot, variant_ref(variant), SLOT_READING_STORE);
	variant->loading = true;
}

struct slot *memcache_peek(const struct memcache *memcache, const uint8_t key[DIGEST_SIZE])
{
	return table_get(&memcache->slots, span_of(key, DIGEST_SIZE));
}

struct slot *memcache_get(struct memcache *memcache, const uint8_t key[DIGEST_SIZE])
{
	struct slot *slot = memcache_peek(memcache, key);

	if (slot)
		return slot_ref(slot);
	slot = must(calloc(1, sizeof(*slot)));
	memcpy(slot->key, key, DIGEST_SIZE);
	slot->memcache = memcache;
	list_init(&slot->waiters);
	list_init(&slot->jobs);
	list_init(&slot->leases);
	list_init(&slot->unused);
	must_succeed(table_add(&memcache->slots, span_of(slot->key, DIGEST_SIZE), slot));
	start_load(slot, NULL, SLOT_READING_STORE);
	return slot_ref(slot);
}

struct slot *slot_ref(struct slot *slot)
{
	slot->refs++;
	list_remove(&slot->unused);
	return slot;
}

void slot_unref(struct slot *slot)
{
	struct memcache *memcache = slot->memcache;

	if (--slot->refs)
		return;
	assert(list_empty(&slot->waiters) && list_empty(&slot->jobs) && list_empty(&slot->leases));
	if (slot->fetch)
		slot->released(slot);
	slot->remote = REMOTE_UNASKED;
	if (slot->variants.count == 0) {
		drop(memcache, slot);
		return;
	}
	slot->used_ms = uv_now(memcache->loop);
	list_append(&memcache->unused, &slot->unused);
	drop_unused(memcache, 0, 0);
}

/* An unused slot goes whole, so that it is loaded anew, with whatever the bundles have. */
void memcache_forget(struct memcache *memcache, const struct store_losses *losses)
{
	const struct entry_name *names = (const struct entry_name *)losses->names.data;
	size_t cursor = 0;

	for (size_t i = 0; i < losses->names.len / sizeof(*names); i++) {
		struct slot *slot = memcache_peek(memcache, names[i].key);
		if (slot && slot->refs == 0)
			drop(memcache, slot);
		else if (slot)
			remove_at(slot, variants_index_of(&slot->variants, names[i].id));
	}
	if (!losses->all && !losses->names.failed)
		return;

	drop_unused(memcache, UINT64_MAX, 0);
	for (struct slot *slot; (slot = table_next(&memcache->slots, &cursor));)
		for (size_t i = slot->variants.count; i--;)
			if (!slot->variants.at[i]->saving &&
			    slot->variants.at[i]->next_hit_origin != ORIGIN_BUNDLE)
				remove_at(slot, i);
}

void memcache_review(struct memcache *memcache)
{
	size_t cursor = 0;

	drop_unused(memcache, UINT64_MAX, 0);
	for (struct slot *slot; (slot = table_next(&memcache->slots, &cursor));)
		for (size_t i = slot->variants.count; i--;)
			if (source_is_revoked(&slot->variants.at[i]->source, memcache->keyring))
				remove_at(slot, i);
}
