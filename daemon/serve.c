#include "daemon/serve.h"

#include "daemon/daemon.h"
#include "proto/limits.h"
#include "proto/stream.h"

#include <string.h>

/* Below this, bytes cost less than a descriptor. Above the other, sealing holds up the loop. */
#define SEALED_MIN (MIB / 32)
#define SEALED_MAX (16 * MIB)
#define FOUND_MAX (4 * MIB)
/* The client unpacks one part of the answer while the next is put together. */
#define FOUND_PART 49152
#define FOUND_RESULT_MAX (MIB / 4)
#define READS_AHEAD_MAX 1024

static void put_origin(struct buf *frame, const struct order *order, enum origin origin)
{
	field_put_number(frame, TAG_ORIGIN, origin);
	if (daemon_is_crowded(order->client->daemon, order->client, order->started_us))
		field_put_number(frame, TAG_CROWDED, 1);
}

/* A client could keep such files for ever, and their memory would count against a system daemon. */
static bool send_sealed(const struct order *order, struct slot *slot, struct variant *variant,
			enum origin origin)
{
	const struct daemon *daemon = slot->daemon;
	uint8_t room[64];
	struct buf frame = { .data = room, .cap = sizeof(room) };
	size_t size = variant->result->len;

	if ((order->flags & (COMPILE_TAKES_SEALED | COMPILE_WANT_TRACE)) != COMPILE_TAKES_SEALED ||
	    size < SEALED_MIN || size > SEALED_MAX || daemon->config.system ||
	    (daemon->config.without & SPEEDUP_DESCRIPTOR))
		return false;
	/* Making the file costs as much as sending its bytes, so it waits for a second request. */
	if (variant->sealed < 0 && variant->served &&
	    variant_seal(variant, daemon->server.sealed_limit))
		slot_recount(slot);
	variant->served = true;
	if (variant->sealed < 0)
		return false;

	size_t opened = field_open(&frame, MSG_RESULT);
	put_origin(&frame, order, origin);
	field_put_number(&frame, TAG_SEALED, size);
	field_close(&frame, opened);
	return channel_pass(&order->client->channel, buf_span(&frame), variant->sealed);
}

/* The result starts 32 or 48 bytes into the frame, which keeps its parts aligned for the client. */
static void send_bytes(const struct order *order, const struct variant *variant, enum origin origin)
{
	uint8_t room[64];
	struct buf head = { .data = room, .cap = sizeof(room) };
	bool with_trace = order->flags & COMPILE_WANT_TRACE;
	uint32_t result[2] = { TAG_RESULT, (uint32_t)variant->result->len };

	if (with_trace)
		head = (struct buf){ 0 };
	size_t frame = field_open(&head, MSG_RESULT);
	put_origin(&head, order, origin);
	if (with_trace)
		field_put(&head, TAG_TRACE, variant->trace_bytes);
	buf_append(&head, result, sizeof(result));

	uint32_t len = (uint32_t)(head.len - frame) + result[1];
	if (head.failed) {
		client_close(order->client);
	} else {
		memcpy(head.data + frame - sizeof(len), &len, sizeof(len));
		client_reply(order->client, buf_span(&head), variant->result);
	}
	if (with_trace)
		buf_deinit(&head);
}

static void count_hit(struct counters *counters, const struct variant *variant, uint64_t started_us)
{
	counters->values[COUNT_HITS]++;
	counters->values[COUNT_SAVED_US] += variant->compile_us;
	counters->values[COUNT_BUNDLE_HITS] += variant->origin == ORIGIN_BUNDLE;
	counters->values[COUNT_REMOTE_HITS] += variant->origin == ORIGIN_REMOTE;
	counters_time(counters, COUNT_HIT_LATENCY, monotonic_us() - started_us);
}

static void note_use(const struct order *order, struct slot *slot, struct variant *variant,
		     enum origin origin)
{
	struct counters *counters = &slot->daemon->counters;

	if (order->flags & (COMPILE_LOOKUP_ONLY | COMPILE_AFRESH))
		return;
	if (order->kind == REQUEST_LINK_STEP)
		counters->values[COUNT_LINK_STEPS]++;
	else if (origin == ORIGIN_CACHE)
		count_hit(counters, variant, order->started_us);
	else if (origin == ORIGIN_COALESCED)
		counters->values[COUNT_COALESCED]++;
	if (variant->origin == ORIGIN_REMOTE)
		variant->origin = ORIGIN_CACHE;
	slot_promote(slot, variant);
	if (origin != ORIGIN_COMPILED)
		keeper_touch(slot, variant, order->client->user->uid, true);
}

void serve(const struct order *order, struct slot *slot, struct variant *variant,
	   enum origin origin)
{
	enum origin told = origin == ORIGIN_CACHE ? variant->origin : origin;

	if (!send_sealed(order, slot, variant, told))
		send_bytes(order, variant, told);
	note_use(order, slot, variant, origin);
}

static struct variant *ready_variant(const struct slot *slot)
{
	struct variant *variant = slot && slot->variants.count ? slot->variants.at[0] : NULL;

	return variant && !variant->trace.count && variant->result ? variant : NULL;
}

bool serve_at_once(const struct order *order, const uint8_t key[DIGEST_SIZE])
{
	struct slot *slot = index_peek(&order->client->daemon->index, key);
	struct variant *variant = ready_variant(slot);

	if (!variant || (order->flags & COMPILE_AFRESH))
		return false;
	serve(order, slot_ref(slot), variant, ORIGIN_CACHE);
	slot_unref(slot);
	daemon_expect_more(order->client->daemon, order->client, order->started_us);
	return true;
}

/* What is not ready will be asked for next, so the store is read for it at once. */
static void look_up(struct order *order, struct span request, size_t sent, struct buf *found)
{
	struct daemon *daemon = order->client->daemon;
	uint8_t key[DIGEST_SIZE];

	key_of_request(key, request);
	struct slot *slot = index_peek(&daemon->index, key);
	struct variant *variant = ready_variant(slot);
	if (!variant || variant->failed || variant->result->len > FOUND_RESULT_MAX ||
	    sent + found->len > FOUND_MAX) {
		field_put_number(found, TAG_ORIGIN, 0);
		if (!slot && lane_pending(daemon->read_lane) < READS_AHEAD_MAX)
			slot_unref(index_get(daemon, key));
		return;
	}
	field_put_number(found, TAG_ORIGIN, variant->origin);
	field_put(found, TAG_RESULT, blob_span(variant->result));
	order->kind = request_kind_of(request);
	note_use(order, slot_ref(slot), variant, ORIGIN_CACHE);
	slot_unref(slot);
}

/* Returns how much that was, and leaves the buffer empty. */
static size_t send_found(struct client *client, struct buf *found, size_t frame)
{
	size_t len = found->len;

	field_close(found, frame);
	if (found->failed)
		client_close(client);
	client_reply(client, buf_span(found), NULL);
	found->len = 0;
	return len;
}

void serve_many(struct client *client, struct span message)
{
	struct order order = { .client = client, .started_us = monotonic_us() };
	size_t left = client->daemon->config.without & SPEEDUP_BATCH ? 0 : LOOKUP_MAX;
	bool in_parts = fields_number(message, TAG_FLAGS, 0) & COMPILE_TAKES_PARTS;
	struct reader reader = reader_of(message);
	struct buf found = { 0 };
	size_t sent = 0;
	struct field field;

	size_t frame = field_open(&found, MSG_FOUND);
	while (left && field_next(&reader, &field)) {
		if (field.tag != TAG_REQUEST)
			continue;
		if (in_parts && found.len > FOUND_PART) {
			field_put_number(&found, TAG_MORE, 1);
			sent += send_found(client, &found, frame);
			frame = field_open(&found, MSG_FOUND);
		}
		look_up(&order, field.value, sent, &found);
		left--;
	}
	send_found(client, &found, frame);
	buf_deinit(&found);
}
