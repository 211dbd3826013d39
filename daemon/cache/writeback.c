#include "daemon/cache/writeback.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define TOUCHES_MAX 100000
#define FLUSH_TICKS (1000 / TICK_MS)

struct put {
	struct store_chore chore;
	struct slot *slot;
	struct variant *variant;
	size_t size;
	int64_t uid;
	int status;
};

static void chore_work(struct chore *base)
{
	struct store_chore *chore = CONTAINER_OF(base, struct store_chore, chore);
	struct store *store = chore->keeper->index->store;

	store_flush(store, (const struct store_touch *)chore->touches.data,
		    chore->touches.len / sizeof(struct store_touch));
	chore->work(chore);
	chore->losses = store_take_losses(store);
}

static void chore_done(struct chore *base)
{
	struct store_chore *chore = CONTAINER_OF(base, struct store_chore, chore);

	index_forget(chore->keeper->index, &chore->losses);
	buf_deinit(&chore->losses.names);
	buf_deinit(&chore->touches);
	chore->done(chore);
}

void keeper_submit(struct keeper *keeper, struct store_chore *chore)
{
	struct table *touches = &keeper->touches;
	size_t cursor = 0;

	for (const struct store_touch *touch; (touch = table_next(touches, &cursor));)
		buf_append(&chore->touches, touch, sizeof(*touch));
	table_deinit(touches, free);
	chore->chore = (struct chore){ .work = chore_work, .done = chore_done };
	chore->keeper = keeper;
	lane_submit(keeper->lane, &chore->chore);
}

static void put_work(struct store_chore *chore)
{
	struct put *put = CONTAINER_OF(chore, struct put, chore);
	struct variants one = { &put->variant, 1 };

	put->status = store_put(chore->keeper->index->store, &one, put->uid);
}

static void put_done(struct store_chore *chore)
{
	struct put *put = CONTAINER_OF(chore, struct put, chore);

	chore->keeper->backlog -= put->size;
	put->variant->saving = false;
	put->variant->unsaved = put->status == -EIO;
	slot_wake(put->slot);
	slot_unref(put->slot);
	variant_unref(put->variant);
	free(put);
}

void keeper_put(struct keeper *keeper, struct slot *slot, struct variant *variant, int64_t uid)
{
	variant->unsaved = keeper->backlog > KEEPER_BACKLOG_MAX;
	if (variant->unsaved)
		return;

	struct put *put = must(calloc(1, sizeof(*put)));
	put->chore = (struct store_chore){ .work = put_work, .done = put_done };
	put->slot = slot_ref(slot);
	put->variant = variant_ref(variant);
	put->size = variant_memory(variant);
	put->uid = uid;
	variant->saving = true;
	keeper->backlog += put->size;
	keeper_submit(keeper, &put->chore);
}

void keeper_touch(struct keeper *keeper, struct slot *slot, struct variant *variant, int64_t uid)
{
	struct table *touches = &keeper->touches;
	struct store_touch wanted = { .uid = uid };
	size_t key_len = offsetof(struct store_touch, hits);

	if (variant->origin == ORIGIN_BUNDLE)
		return;
	if (variant->unsaved && !lane_pending(keeper->lane))
		keeper_put(keeper, slot, variant, uid);

	memcpy(wanted.id, variant->id, DIGEST_SIZE);
	struct store_touch *touch = table_get(touches, span_of(&wanted, key_len));
	if (!touch) {
		if (touches->count >= TOUCHES_MAX)
			return;
		touch = memcpy(must(malloc(sizeof(*touch))), &wanted, sizeof(wanted));
		must_succeed(table_add(touches, span_of(touch, key_len), touch));
	}
	touch->hits++;
	touch->used_us = wall_clock_us();
}

static void maintain(struct store_chore *chore)
{
	store_maintain(chore->keeper->index->store);
}

static void flushed(struct store_chore *chore)
{
	chore->keeper->flushes--;
	free(chore);
}

void keeper_flush(struct keeper *keeper)
{
	struct store_chore *chore = must(calloc(1, sizeof(*chore)));

	*chore = (struct store_chore){ .work = maintain, .done = flushed };
	keeper->flushes++;
	keeper_submit(keeper, chore);
}

void keeper_poll(struct keeper *keeper)
{
	if (!keeper->flushes && store_needs_care(keeper->index->store))
		keeper_flush(keeper);
}

void keeper_tick(struct keeper *keeper)
{
	if (keeper->ticks++ % FLUSH_TICKS == 0 && !lane_pending(keeper->lane))
		keeper_flush(keeper);
}

void keeper_deinit(struct keeper *keeper)
{
	table_deinit(&keeper->touches, free);
}
