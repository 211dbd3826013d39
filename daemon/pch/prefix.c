#include "daemon/pch/prefix.h"

#include "proto/worker.h"
#include "proto/limits.h"
#include "daemon/util/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_MAX (1024 * MIB)
#define PREFIXES_MAX 32

/* NVRTC reserves all of it, which counts against a worker's limit. */
static size_t heap_size(const struct config *config)
{
	size_t size = HEAP_MAX;

	if (size > config->prefix_memory)
		size = config->prefix_memory;
	if (size > config->compile_memory / 4)
		size = config->compile_memory / 4;
	return size / MIB * MIB;
}

bool prefixes_enabled(const struct prefixes *prefixes)
{
	return !(prefixes->config->without & SPEEDUP_PREFIX) && heap_size(prefixes->config);
}

enum mark mark_get(const struct prefixes *prefixes, uint64_t name)
{
	const struct placed_mark *placed = &prefixes->marks[name % COUNT_OF(prefixes->marks)];

	return placed->name == name && uv_now(prefixes->loop) < placed->until_ms ? placed->mark
										 : MARK_NONE;
}

void mark_set(struct prefixes *prefixes, uint64_t name, enum mark mark)
{

	prefixes->marks[name % COUNT_OF(prefixes->marks)] = (struct placed_mark){
		name, uv_now(prefixes->loop) + prefixes->config->prefix_timeout, mark
	};
}

struct prefix *prefix_new(struct prefixes *prefixes, const uint8_t digest[DIGEST_SIZE])
{
	int image = memfd_create("cubind-prefix", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (image < 0)
		return NULL;
	if (ftruncate(image, (off_t)heap_size(prefixes->config)) < 0 ||
	    fcntl(image, F_ADD_SEALS, F_SEAL_GROW) < 0) {
		close(image);
		return NULL;
	}
	struct prefix *prefix = must(calloc(1, sizeof(*prefix)));
	prefix->prefixes = prefixes;
	prefix->refs = 1;
	prefix->image = image;
	memcpy(prefix->digest, digest, DIGEST_SIZE);
	list_init(&prefix->link);
	return prefix;
}

int prefix_seal(struct prefix *prefix, size_t size)
{
	if (size == 0 || size > heap_size(prefix->prefixes->config))
		return -EINVAL;
	if (ftruncate(prefix->image, (off_t)size) < 0 ||
	    fcntl(prefix->image, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return -errno;
	prefix->image_size = size;
	return 0;
}

/* Freeing so many pages would hold the loop up. */
static void close_image(struct work_item *item)
{
	close(CONTAINER_OF(item, struct prefix, disposal)->image);
}

static void prefix_free(struct work_item *item)
{
	struct prefix *prefix = CONTAINER_OF(item, struct prefix, disposal);

	trace_deinit(&prefix->trace);
	buf_deinit(&prefix->trace_bytes);
	buf_deinit(&prefix->hoistable);
	free(prefix->sizes);
	free(prefix);
}

void prefix_unref(struct prefix *prefix)
{
	if (!prefix || --prefix->refs)
		return;
	prefix->disposal = (struct work_item){ .work = close_image, .done = prefix_free };
	workqueue_submit(prefix->prefixes->disposal_queue, &prefix->disposal);
}

static void let_go(struct prefix *prefix)
{
	list_remove(&prefix->link);
	prefix_unref(prefix);
}

void prefix_touch(struct prefix *prefix)
{
	prefix->used_ms = uv_now(prefix->prefixes->loop);
	if (!list_empty(&prefix->link))
		list_append(&prefix->prefixes->ready, &prefix->link);
}

void prefix_keep(struct prefix *prefix)
{
	struct prefixes *prefixes = prefix->prefixes;
	size_t count = 0, variants = 0, memory = 0;

	prefix->refs++;
	list_append(&prefixes->ready, &prefix->link);
	prefix_touch(prefix);

	for (struct list *link = prefixes->ready.prev; link != &prefixes->ready;) {
		struct prefix *each = CONTAINER_OF(link, struct prefix, link);
		bool sibling = memcmp(each->digest, prefix->digest, DIGEST_SIZE) == 0;
		link = link->prev;
		if (count == PREFIXES_MAX || (sibling && variants == PREFIX_VARIANTS_MAX) ||
		    memory + each->image_size > prefix->prefixes->config->prefix_memory) {
			let_go(each);
			continue;
		}
		count++;
		variants += sibling;
		memory += each->image_size;
	}
}

void prefixes_tick(struct prefixes *prefixes)
{
	uint64_t now = uv_now(prefixes->loop);

	list_for_each (link, &prefixes->ready) {
		struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
		if (now - prefix->used_ms > prefixes->config->prefix_timeout ||
		    !forkserver_keep(prefixes->forkservers, prefix->server_id))
			let_go(prefix);
	}
}

void prefixes_close(struct prefixes *prefixes)
{
	prefixes->closed = true;
	list_for_each (link, &prefixes->ready)
		let_go(CONTAINER_OF(link, struct prefix, link));
}

void prefix_put_order(const struct prefix *prefix, struct buf *order)
{
	field_put_number(order, JOB_TAG_HEAP_SIZE, heap_size(prefix->prefixes->config));
	field_put_number(order, JOB_TAG_IMAGE_SIZE, prefix->image_size);
}
