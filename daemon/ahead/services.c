#include "daemon/ahead/services.h"

#include "daemon/util/alloc.h"
#include "proto/util/clock.h"

#include <stdlib.h>
#include <string.h>

#define SERVICES_MAX 64
#define QUIET_MS 1000
#define UNUSED_MS 600000
#define FIRST_MISS_MAX 16384

struct marking {
	struct store_work item;
	const char *dir;
	char name[SERVICE_NAME_MAX + 1];
};

static struct memcache *memcache_of(const struct services *services)
{
	return services->tier->writeback->memcache;
}

static uint64_t now_of(const struct services *services)
{
	return uv_now(memcache_of(services)->loop);
}

/* ---- Reading and writing its manifest ---- */

static void stop_fetching(struct service *service)
{
	if (service->fetch)
		fetch_end(service->fetch, NULL);
	service->fetch = NULL;
}

static void on_fetched(void *context, const struct variants *found, int refusal_error)
{
	struct service *service = context;

	(void)refusal_error;
	service->uploaded = found->count ? manifest_merge(&service->manifest, found->at[0]) : 0;
	stop_fetching(service);
}

static struct fetch *new_fetch(struct service *service)
{
	struct fetch *fetch =
		fetch_new(service->services->tier->remote, service->key, on_fetched, service);

	fetch_leave_uncounted(fetch);
	return fetch;
}

static void read_remote(struct service *service)
{
	if (service->fetch || !service->services->tier->remote)
		return;
	service->fetch = new_fetch(service);
	if (!fetch_ask(service->fetch))
		stop_fetching(service);
}

/* What a sharing user's service has asked for here is not for the other users of this daemon. */
static struct variant *choose_stored(const struct service *service)
{
	const struct variants *variants = &service->slot->variants;
	struct variant *shared = NULL;

	for (struct variant **each = variants->at; each < variants->at + variants->count; each++) {
		if ((*each)->owner == principal_as_owner(&service->user))
			return *each;
		if ((*each)->owner == PRINCIPAL_ANYONE && (*each)->source.arrival != FROM_COMPILE)
			shared = *each;
	}
	return shared;
}

static void read_stored(struct service *service)
{
	struct variant *variant = choose_stored(service);

	if (variant && !variant->result) {
		slot_load_result(service->slot, variant);
		return;
	}
	if (variant)
		manifest_merge(&service->manifest, variant);
	slot_unref(service->slot);
	service->slot = NULL;
}

static void mark_work(struct store_work *item)
{
	const struct marking *marking = CONTAINER_OF(item, struct marking, item);

	service_mark(marking->dir, marking->name);
}

static void mark_done(struct store_work *item)
{
	free(item);
}

static void mark(const struct service *service)
{
	struct marking *marking = must(malloc(sizeof(*marking)));

	*marking = (struct marking){ .item = { .work = mark_work, .done = mark_done },
				     .dir = service->services->dir };
	memcpy(marking->name, service->name, sizeof(marking->name));
	writeback_submit(service->services->tier->writeback, &marking->item);
}

/* Even if it is the same, as that keeps it from being evicted before its entries. */
static void store_manifest(struct service *service)
{
	struct memcache *memcache = memcache_of(service->services);
	struct slot *slot = memcache_get(memcache, service->key);
	struct variant *variant;

	manifest_write(&service->manifest, service->name, principal_as_owner(&service->user),
		       &variant);
	if (variant && slot_add(slot, variant))
		writeback_put(service->services->tier->writeback, slot, variant, service->user.id);
	if (!memcache->config->system)
		mark(service);
	service->changed_ms = 0;
	slot_unref(slot);
	variant_unref(variant);
}

static void upload_manifest(struct service *service)
{
	struct variant *variant;
	uint64_t fingerprint =
		manifest_write(&service->manifest, service->name, PRINCIPAL_ANYONE, &variant);

	if (variant && fingerprint != service->uploaded)
		fetch_end(new_fetch(service), variant);
	service->uploaded = fingerprint;
	service->is_to_upload = false;
	variant_unref(variant);
}

void service_save(struct service *service)
{
	struct tier *tier = service->services->tier;

	if (!service->changed_ms || service->slot)
		return;
	store_manifest(service);
	service->is_to_upload =
		tier->remote && service->user.shares && keyring_latest(tier->keyring)->secret;
	/* Other replicas may have added keys since this one began. */
	if (service->is_to_upload)
		read_remote(service);
}

bool service_is_reading(const struct service *service)
{
	return service->slot || service->fetch;
}

size_t services_count_uploads(const struct services *services)
{
	size_t count = 0;

	list_for_each (link, &services->all)
		count += CONTAINER_OF(link, struct service, link)->is_to_upload;
	return count;
}

/* ---- Its life ---- */

static void service_free(struct service *service)
{
	service_save(service);
	stop_fetching(service);
	if (service->is_to_upload)
		upload_manifest(service);
	if (service->slot)
		slot_unref(service->slot);
	blob_unref(service->first_miss);
	manifest_deinit(&service->manifest);
	list_remove(&service->link);
	service->services->count--;
	free(service);
}

static struct service *service_new(struct services *services, const struct principal *user,
				   const char *name)
{
	struct service *service = must(calloc(1, sizeof(*service)));

	if (services->count == SERVICES_MAX)
		service_free(CONTAINER_OF(services->all.next, struct service, link));
	services->count++;
	service->services = services;
	service->user = *user;
	stpcpy(service->name, name);
	manifest_key(service->key, name);
	manifest_init(&service->manifest);
	list_init(&service->link);
	return service;
}

struct service *services_find(struct services *services, const struct principal *user,
			      const char *name)
{
	for (struct list *link = services->all.prev; name && link != &services->all;
	     link = link->prev) {
		struct service *service = CONTAINER_OF(link, struct service, link);
		if (service->user.id == user->id && strcmp(service->name, name) == 0)
			return service;
	}
	return NULL;
}

/* Runs that overlap, as ranks do, are one start. */
struct service *services_join(struct services *services, const struct principal *user,
			      const char *name, int64_t started_us)
{
	struct memcache *memcache = memcache_of(services);

	if (!name || strlen(name) > SERVICE_NAME_MAX || (memcache->config->without & SPEEDUP_AHEAD))
		return NULL;
	struct service *known = services_find(services, user, name);
	struct service *service = known ? known : service_new(services, user, name);
	bool restarted = service->asked_us && started_us > service->asked_us;
	if (restarted) {
		service_save(service);
		if (service->is_to_upload)
			upload_manifest(service);
		manifest_begin_start(&service->manifest);
		blob_unref(service->first_miss);
		service->first_miss = NULL;
		service->asked_us = 0;
		service->has_been_served = false;
	}
	if (restarted || (!service->manifest.items.count && !service->asked_us)) {
		if (!service->slot)
			service->slot = memcache_get(memcache, service->key);
		read_remote(service);
	}
	service->used_ms = now_of(services);
	list_append(&services->all, &service->link);
	return service;
}

static bool advance(struct service *service)
{
	uint64_t now = now_of(service->services);

	if (service->slot && service->slot->reading == SLOT_READ)
		read_stored(service);
	if (now - service->changed_ms >= QUIET_MS)
		service_save(service);
	if (service->is_to_upload && !service->fetch)
		upload_manifest(service);
	return service_is_reading(service) || now - service->used_ms < UNUSED_MS;
}

void services_advance(struct services *services)
{
	list_for_each (link, &services->all)
		if (!advance(CONTAINER_OF(link, struct service, link)))
			service_free(CONTAINER_OF(link, struct service, link));
}

bool services_close(struct services *services)
{
	list_for_each (link, &services->all) {
		struct service *service = CONTAINER_OF(link, struct service, link);
		if (!service->slot || !service->changed_ms)
			service_free(service);
	}
	return services->count == 0;
}

/* ---- Its requests ---- */

void services_note_request(struct services *services, const struct submission *submission)
{
	struct service *service = services_join(services, &submission->from, submission->service,
						submission->started_us);

	if (service && !(submission->flags & COMPILE_AHEAD))
		service->asked_us = wall_clock_us();
}

void services_note_miss(struct services *services, const struct submission *submission)
{
	struct service *service = services_find(services, &submission->from, submission->service);
	const struct request *whole = &submission->request;
	struct request request = { whole->kind,
				   whole->compiler,
				   "",
				   .source = whole->source ? "" : NULL,
				   .options = whole->options,
				   .option_count = whole->option_count };
	struct reader reader = reader_of(submission->message);
	SCOPED(buf) kept = { 0 };

	if (!service || service->first_miss || (submission->flags & COMPILE_AHEAD) ||
	    request_type(whole)->client_made)
		return;
	for (struct field field; field_next(&reader, &field);)
		if (field.tag == TAG_LIBRARY || field.tag == TAG_ROOT)
			field_put(&kept, field.tag, field.value);
	size_t opened = field_open(&kept, TAG_REQUEST);
	request_encode(&request, &kept);
	field_close(&kept, opened);
	if (!kept.failed && kept.len <= FIRST_MISS_MAX)
		service->first_miss = blob_new(buf_span(&kept));
}

enum ahead services_note_answer(struct services *services, const struct submission *submission,
				const struct variant *variant, bool counted)
{
	struct service *service = services_find(services, &submission->from, submission->service);
	struct manifest_item *item = service ? manifest_add(&service->manifest, variant) : NULL;

	if (!item)
		return AHEAD_NONE;
	service->has_been_served = true;
	bool is_that_variant = memcmp(item->id, variant->id, DIGEST_SIZE) == 0;
	if (manifest_note_asked(&service->manifest, item, variant, submission))
		service->changed_ms = now_of(services);
	enum ahead came = item->came;
	if (!counted || !came || !is_that_variant || item->came_us < submission->started_us)
		return AHEAD_NONE;
	if (came == AHEAD_COMPILED)
		services_note_miss(services, submission);
	item->came = AHEAD_NONE;
	services->counters->values[COUNT_AHEAD_USED]++;
	return came;
}

void service_note_ahead(struct service *service, const struct variant *variant, enum ahead how)
{
	struct manifest_item *item = service ? manifest_add(&service->manifest, variant) : NULL;

	if (!item)
		return;
	memcpy(item->id, variant->id, DIGEST_SIZE);
	item->came = how;
	item->came_us = wall_clock_us();
	service->services->counters
		->values[how == AHEAD_FETCHED ? COUNT_AHEAD_FETCHED : COUNT_AHEAD_COMPILED]++;
}
