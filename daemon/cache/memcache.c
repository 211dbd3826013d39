#include "daemon/cache/memcache.h"

#include <assert.h>
#include "proto/limits.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_MAX (128 * MIB)
#define UNUSED_MS 20000
/* This much stays however long it goes unused. */
#define HOT_MEMORY (8 * MIB)

struct load {
	struct chore chore;
	struct slot *slot;
	enum slot_reading source;
	struct variants found;
	struct variant *variant; /* whose result to read; NULL to find the key's variants */
	struct blob *result;
};

void index_init(struct index *index)
{
	list_init(&index->unused);
	list_init(&index->woken);
}

static void slot_free(void *pointer)
{
	struct slot *slot = pointer;

	variants_deinit(&slot->variants);
	free(slot);
}

void index_deinit(struct index *index)
{
	table_deinit(&index->slots, slot_free);
}

static void drop(struct index *index, struct slot *slot)
{
	list_remove(&slot->unused);
	table_remove(&index->slots, span_of(slot->key, DIGEST_SIZE));
	index->memory -= slot->memory;
	index->needs_trim = true;
	slot_free(slot);
}

static void drop_unused(struct index *index, uint64_t used_before_ms, size_t kept)
{
	list_for_each (link, &index->unused) {
		struct slot *slot = CONTAINER_OF(link, struct slot, unused);
		if (index->memory <= (slot->used_ms < used_before_ms ? kept : MEMORY_MAX))
			break;
		drop(index, slot);
	}
}

void index_tick(struct index *index, bool idle)
{
	uint64_t now = uv_now(index->loop);

	drop_unused(index, now > UNUSED_MS ? now - UNUSED_MS : 0,
		    index->config->without & SPEEDUP_HOT ? 0 : HOT_MEMORY);
	if (index->needs_trim && idle) {
		index->needs_trim = false;
		malloc_trim(0);
	}
}

static void slot_recount(struct slot *slot)
{
	size_t memory = sizeof(*slot);

	for (size_t i = 0; i < slot->variants.count; i++)
		memory += variant_memory(slot->variants.at[i]);
	slot->index->memory += memory - slot->memory;
	slot->index->needs_trim = true;
	slot->memory = memory;
}

static size_t position_of(const struct slot *slot, const uint8_t id[DIGEST_SIZE])
{
	size_t at = 0;

	while (at < slot->variants.count && memcmp(slot->variants.at[at]->id, id, DIGEST_SIZE) != 0)
		at++;
	return at;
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
	size_t position = position_of(slot, variant->id);

	if (position == 0 || position == slot->variants.count)
		return;
	struct variant *moved = at[position];
	memmove(&at[1], &at[0], position * sizeof(struct variant *));
	at[0] = moved;
}

bool slot_add(struct slot *slot, struct variant *variant)
{
	if (variant->withdrawn || position_of(slot, variant->id) < slot->variants.count)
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

void waiter_wake(struct waiter *waiter, struct index *index)
{
	if (list_empty(&waiter->in_woken))
		list_append(&index->woken, &waiter->in_woken);
}

void slot_wake(struct slot *slot)
{
	list_for_each (link, &slot->waiters)
		waiter_wake(CONTAINER_OF(link, struct waiter, in_slot), slot->index);
}

static void load_work(struct chore *chore)
{
	struct load *load = CONTAINER_OF(chore, struct load, chore);
	struct index *index = load->slot->index;

	if (load->variant)
		load->result = store_read_result(index->store, load->variant->id);
	else if (load->source == SLOT_READING_STORE)
		store_find(index->store, load->slot->key, &load->found);
	else
		mounts_find(index->mounts, load->slot->key, &load->found);
}

static void take_result(struct slot *slot, struct variant *variant, struct blob *result)
{
	variant->loading = false;
	variant->lost = !result || variant_set_result(variant, result) < 0 || variant->withdrawn;
	size_t at = position_of(slot, variant->id);
	if (variant->lost && at < slot->variants.count && slot->variants.at[at] == variant)
		remove_at(slot, at);
	slot_recount(slot);
}

static void start_load(struct slot *slot, struct variant *variant, enum slot_reading source);

static void load_done(struct chore *chore)
{
	struct load *load = CONTAINER_OF(chore, struct load, chore);
	struct slot *slot = load->slot;

	if (load->variant)
		take_result(slot, load->variant, load->result);
	else if (load->source == SLOT_READING_STORE &&
		 mounts_may_have(slot->index->mounts, slot->key))
		start_load(slot, NULL, SLOT_READING_BUNDLES);
	else
		slot->reading = SLOT_READ;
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
	struct index *index = slot->index;
	struct load *load = must(calloc(1, sizeof(*load)));

	load->chore = (struct chore){ .work = load_work, .done = load_done };
	load->slot = slot_ref(slot);
	load->variant = variant;
	load->source = source;
	if (!variant)
		slot->reading = source;
	lane_submit(source == SLOT_READING_STORE ? index->read_lane : index->bundle_lane,
		    &load->chore);
}

void slot_load_result(struct slot *slot, struct variant *variant)
{
	if (!variant->loading)
		start_load(slot, variant_ref(variant), SLOT_READING_STORE);
	variant->loading = true;
}

struct slot *index_peek(const struct index *index, const uint8_t key[DIGEST_SIZE])
{
	return table_get(&index->slots, span_of(key, DIGEST_SIZE));
}

struct slot *index_get(struct index *index, const uint8_t key[DIGEST_SIZE])
{
	struct slot *slot = index_peek(index, key);

	if (slot)
		return slot_ref(slot);
	slot = must(calloc(1, sizeof(*slot)));
	memcpy(slot->key, key, DIGEST_SIZE);
	slot->index = index;
	list_init(&slot->waiters);
	list_init(&slot->jobs);
	list_init(&slot->unused);
	must_succeed(table_add(&index->slots, span_of(slot->key, DIGEST_SIZE), slot));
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
	struct index *index = slot->index;

	if (--slot->refs)
		return;
	assert(list_empty(&slot->waiters) && list_empty(&slot->jobs));
	if (slot->fetch)
		slot->released(slot);
	slot->remote = REMOTE_UNASKED;
	if (slot->variants.count == 0) {
		drop(index, slot);
		return;
	}
	slot->used_ms = uv_now(index->loop);
	list_append(&index->unused, &slot->unused);
	drop_unused(index, 0, 0);
}

/* An unused slot goes whole, so that it is loaded anew, with whatever the bundles have. */
void index_forget(struct index *index, const struct store_losses *losses)
{
	const struct entry_name *names = (const struct entry_name *)losses->names.data;
	size_t cursor = 0;

	for (size_t i = 0; i < losses->names.len / sizeof(*names); i++) {
		struct slot *slot = index_peek(index, names[i].key);
		if (slot && slot->refs == 0)
			drop(index, slot);
		else if (slot)
			remove_at(slot, position_of(slot, names[i].id));
	}
	if (!losses->all && !losses->names.failed)
		return;

	drop_unused(index, UINT64_MAX, 0);
	for (struct slot *slot; (slot = table_next(&index->slots, &cursor));)
		for (size_t i = slot->variants.count; i--;)
			if (!slot->variants.at[i]->saving &&
			    slot->variants.at[i]->origin != ORIGIN_BUNDLE)
				remove_at(slot, i);
}
