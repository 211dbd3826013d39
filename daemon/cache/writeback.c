#include "daemon/cache/writeback.h"

#include "daemon/util/alloc.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HITS_DUE_MAX 100000
#define FLUSH_TICKS (1000 / TICK_MS)

struct put {
	struct store_work item;
	struct slot *slot;
	struct variant *variant;
	size_t size;
	principal_id viewer;
	int status;
};

static void item_work(struct work_item *base)
{
	struct store_work *item = CONTAINER_OF(base, struct store_work, item);
	struct store *store = item->writeback->memcache->store;

	store_flush(store, (const struct store_hit *)item->hits_due.data,
		    item->hits_due.len / sizeof(struct store_hit));
	item->work(item);
	item->losses = store_take_losses(store);
}

static void item_done(struct work_item *base)
{
	struct store_work *item = CONTAINER_OF(base, struct store_work, item);

	memcache_forget(item->writeback->memcache, &item->losses);
	buf_deinit(&item->losses.names);
	buf_deinit(&item->hits_due);
	item->done(item);
}

void writeback_submit(struct writeback *writeback, struct store_work *item)
{
	struct table *hits_due = &writeback->hits_due;
	size_t cursor = 0;

	for (const struct store_hit *hit; (hit = table_next(hits_due, &cursor));)
		buf_append(&item->hits_due, hit, sizeof(*hit));
	table_deinit(hits_due, free);
	item->item = (struct work_item){ .work = item_work, .done = item_done };
	item->writeback = writeback;
	workqueue_submit(writeback->queue, &item->item);
}

static void put_work(struct store_work *item)
{
	struct put *put = CONTAINER_OF(item, struct put, item);
	struct variants one = { &put->variant, 1 };

	put->status = store_put(item->writeback->memcache->store, &one, put->viewer);
}

static void put_done(struct store_work *item)
{
	struct put *put = CONTAINER_OF(item, struct put, item);

	item->writeback->backlog -= put->size;
	put->variant->saving = false;
	put->variant->unsaved = put->status == -EIO;
	slot_wake(put->slot);
	slot_unref(put->slot);
	variant_unref(put->variant);
	free(put);
}

void writeback_put(struct writeback *writeback, struct slot *slot, struct variant *variant,
		   principal_id viewer)
{
	variant->unsaved = writeback->backlog > WRITEBACK_BACKLOG_MAX;
	if (variant->unsaved)
		return;

	struct put *put = must(calloc(1, sizeof(*put)));
	put->item = (struct store_work){ .work = put_work, .done = put_done };
	put->slot = slot_ref(slot);
	put->variant = variant_ref(variant);
	put->size = variant_memory(variant);
	put->viewer = viewer;
	variant->saving = true;
	writeback->backlog += put->size;
	writeback_submit(writeback, &put->item);
}

void writeback_hit(struct writeback *writeback, struct slot *slot, struct variant *variant,
		   principal_id viewer)
{
	struct table *hits_due = &writeback->hits_due;
	struct store_hit wanted = { .viewer = viewer };
	size_t key_len = offsetof(struct store_hit, hits);

	if (variant->next_hit_origin == ORIGIN_BUNDLE)
		return;
	if (variant->unsaved && !workqueue_pending(writeback->queue))
		writeback_put(writeback, slot, variant, viewer);

	memcpy(wanted.id, variant->id, DIGEST_SIZE);
	struct store_hit *hit = table_get(hits_due, span_of(&wanted, key_len));
	if (!hit) {
		if (hits_due->count >= HITS_DUE_MAX)
			return;
		hit = memcpy(must(malloc(sizeof(*hit))), &wanted, sizeof(wanted));
		must_succeed(table_add(hits_due, span_of(hit, key_len), hit));
	}
	hit->hits++;
	hit->used_us = wall_clock_us();
}

static void maintain(struct store_work *item)
{
	store_maintain(item->writeback->memcache->store);
}

static void flushed(struct store_work *item)
{
	item->writeback->flushes--;
	free(item);
}

void writeback_flush(struct writeback *writeback)
{
	struct store_work *item = must(calloc(1, sizeof(*item)));

	*item = (struct store_work){ .work = maintain, .done = flushed };
	writeback->flushes++;
	writeback_submit(writeback, item);
}

void writeback_poll(struct writeback *writeback)
{
	if (!writeback->flushes && store_needs_care(writeback->memcache->store))
		writeback_flush(writeback);
}

void writeback_tick(struct writeback *writeback)
{
	if (writeback->ticks++ % FLUSH_TICKS == 0 && !workqueue_pending(writeback->queue))
		writeback_flush(writeback);
}

void writeback_deinit(struct writeback *writeback)
{
	table_deinit(&writeback->hits_due, free);
}
