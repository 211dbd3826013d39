#include "client/dropin/shadow.h"

#include "client/rpc/connection.h"
#include "client/util/log.h"
#include "proto/limits.h"
#include "client/util/process.h"
#include "proto/util/clock.h"
#include "proto/util/table.h"

#include <stdlib.h>

/* By handle. Under process_lock. */
static struct table shadows;

static struct span key_of(void *const *handle)
{
	return span_of(handle, sizeof(*handle));
}

struct shadow *shadow_find(void *handle)
{
	process_lock();
	struct shadow *shadow = table_get(&shadows, key_of(&handle));
	process_unlock();
	return shadow;
}

struct shadow *shadow_new(void *handle, struct library *library, enum request_kind kind)
{
	struct shadow *shadow = calloc(1, sizeof(*shadow) + library->frontend->state_size);

	/* There is one if a handle at this address was destroyed out of our sight. */
	shadow_free(shadow_find(handle));
	if (!shadow)
		return NULL;
	shadow->handle = handle;
	shadow->library = library;
	shadow->state = shadow + 1;
	shadow->request.kind = kind;
	pthread_mutex_init(&shadow->catching_up, NULL);

	process_lock();
	int r = table_add(&shadows, key_of(&shadow->handle), shadow);
	process_unlock();
	if (r == 0)
		return shadow;
	shadow_free(shadow);
	return NULL;
}

void shadow_free(struct shadow *shadow)
{
	if (!shadow)
		return;
	process_lock();
	table_remove(&shadows, key_of(&shadow->handle));
	process_unlock();
	pthread_mutex_destroy(&shadow->catching_up);
	rpc_reply_deinit(&shadow->served);
	buf_deinit(&shadow->grown);
	buf_deinit(&shadow->refused);
	arena_deinit(&shadow->arena);
	free(shadow);
}

bool shadow_set_options(struct shadow *shadow, const struct call *call)
{
	const char *const *options = call->args[2];
	int count = call_int(call, 1), valid = 0;

	while (options && valid < count && options[valid])
		valid++;
	if (valid != count) {
		shadow_step_aside(shadow, BYPASS_API, "the options are not an array of strings");
		return false;
	}
	const char **copies = arena_array(&shadow->arena, (size_t)count, sizeof(*copies));
	for (int i = 0; copies && i < count; i++)
		copies[i] = arena_text(&shadow->arena, options[i]);
	shadow->request.options = copies;
	shadow->request.option_count = (size_t)count;
	return true;
}

bool shadow_add_input(struct shadow *shadow, uint32_t type, struct span data, const char *name)
{
	if (!data.data || !data.len || data.len > LIMIT_REQUEST) {
		shadow_step_aside(shadow, BYPASS_API, "an input is not one that cubind can keep");
		return false;
	}
	struct request_item input = { .name = arena_text(&shadow->arena, name),
				      .data = span_of(arena_copy(&shadow->arena, data), data.len),
				      .type = type };
	if (!shadow->arena.failed)
		buf_append(&shadow->grown, &input, sizeof(input));
	if (shadow->arena.failed || shadow->grown.failed) {
		shadow_step_aside(shadow, BYPASS_LIMIT, "out of memory");
		return false;
	}
	shadow->request.items = (const struct request_item *)shadow->grown.data;
	shadow->request.item_count++;
	return true;
}

static const char *label_of(const struct shadow *shadow)
{
	const struct request *request = &shadow->request;
	bool by_input = !request_type(request)->has_source && request->item_count;

	return by_input ? request->items[0].name : request->name;
}

bool shadow_ask(struct shadow *shadow)
{
	uint64_t started = monotonic_us();
	struct refusal refusal;

	if (shadow->arena.failed || shadow->grown.failed) {
		shadow_step_aside(shadow, BYPASS_LIMIT, "out of memory");
		return false;
	}
	shadow->held = 0;
	rpc_reply_deinit(&shadow->served);
	struct cache_call call = { .request = &shadow->request,
				   .build = library_build(shadow->library, &refusal) };
	if (!call.build || !cache_run(&call, &shadow->served, &refusal)) {
		const char *reason = arena_text(&shadow->arena, refusal.why.text);
		shadow_step_aside(shadow, refusal.bypass, reason ? reason : "out of memory");
		return false;
	}
	for (int part = 0; part < PART_COUNT; part++)
		if (shadow->served.result.part_status[part] == 0)
			shadow->held |= 1U << part;
	if (!request_type(&shadow->request)->is_step)
		log_served(shadow->library->frontend->compiler, label_of(shadow),
			   shadow->served.origin, shadow->served.result.status,
			   monotonic_us() - started);
	return true;
}

bool shadow_holds(const struct shadow *shadow, enum result_part part)
{
	return shadow->held & 1U << part;
}

static void give_up(struct shadow *shadow, enum bypass bypass, const char *reason)
{
	if (!shadow->bypass) {
		shadow->bypass = bypass;
		shadow->reason = reason;
	}
}

void shadow_catch_up(struct shadow *shadow, enum bypass bypass, const char *reason)
{
	/* The cached logs would lack what this call adds. */
	bool adds = shadow->library->frontend->calls_add_to_logs;

	pthread_mutex_lock(&shadow->catching_up);
	if (shadow->replay || adds)
		give_up(shadow, bypass, reason);
	if (shadow->replay)
		shadow->replay(shadow);
	shadow->replay = NULL;
	if (adds)
		shadow->held &= ~LOG_PARTS;
	pthread_mutex_unlock(&shadow->catching_up);
}

void shadow_step_aside(struct shadow *shadow, enum bypass bypass, const char *reason)
{
	shadow_catch_up(shadow, bypass, reason);
	shadow->held = 0;
	give_up(shadow, bypass, reason);
}

#define UNSEEN_HANDLE "cubind did not see its handle being made"

uint64_t shadow_begin_bypass(const struct shadow *shadow, const struct library *library)
{
	enum bypass bypass = shadow ? shadow->bypass : BYPASS_API;

	cache_count_bypass(bypass);
	log_bypass(library->frontend->compiler, shadow ? label_of(shadow) : NULL, bypass,
		   shadow ? shadow->reason : UNSEEN_HANDLE);
	rpc_connections_yield();
	return monotonic_us();
}

void shadow_end_bypass(const struct shadow *shadow, const struct library *library,
		       uint64_t began_us)
{
	cache_log_bypass(library->frontend->compiler, shadow ? label_of(shadow) : NULL,
			 shadow ? shadow->bypass : BYPASS_API,
			 shadow ? shadow->reason : UNSEEN_HANDLE, monotonic_us() - began_us);
}
