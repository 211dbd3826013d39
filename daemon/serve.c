#include "daemon/serve.h"

#include "daemon/daemon.h"
#include "proto/limits.h"
#include "proto/stream.h"

#include <string.h>

/* The result starts 32 bytes into the frame, which keeps its parts aligned for the client. */
static void send_bytes(const struct order *order, const struct variant *variant, enum origin origin)
{
	uint8_t room[64];
	struct buf head = { .data = room, .cap = sizeof(room) };
	bool with_trace = order->flags & COMPILE_WANT_TRACE;
	uint32_t result[2] = { TAG_RESULT, (uint32_t)variant->result->len };

	if (with_trace)
		head = (struct buf){ 0 };
	size_t frame = field_open(&head, MSG_RESULT);
	field_put_number(&head, TAG_ORIGIN, origin);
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

	if ((order->flags & COMPILE_AFRESH) ||
	    (order->flags & COMPILE_HIT_ONLY) == COMPILE_LOOKUP_ONLY)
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

	send_bytes(order, variant, told);
	note_use(order, slot, variant, origin);
}
