#include "daemon/request/reply.h"

#include "daemon/entry/label.h"
#include "proto/result.h"
#include "proto/util/clock.h"

#include <string.h>

/* The result's place in the frame keeps its parts aligned, so that the client copies nothing. */
void reply_send(struct connection *client, const struct answer *answer)
{
	static const uint8_t padding[RESULT_ALIGN];
	const struct submission *submission = answer->submission;
	const struct variant *variant = answer->variant;
	enum origin origin = answer->origin;
	/* Whoever has made the result under a lease has no need of it. */
	bool is_makers =
		origin == ORIGIN_COMPILED && request_type(&submission->request)->client_made;
	struct blob *body = is_makers ? NULL : variant->result;
	uint32_t result[2] = { TAG_RESULT, (uint32_t)blob_span(body).len };
	SCOPED(buf) head = { 0 };
	size_t frame = field_open(&head, MSG_RESULT);

	field_put_number(&head, TAG_ORIGIN,
			 origin == ORIGIN_CACHE ? variant->next_hit_origin : origin);
	if (answer->ahead)
		field_put_number(&head, TAG_AHEAD, answer->ahead);
	if (submission->flags & COMPILE_WANT_TRACE)
		field_put(&head, TAG_TRACE, variant->trace_bytes);
	if (submission->flags & COMPILE_WANT_ENTRY) {
		size_t entry = field_open(&head, TAG_ENTRY);
		buf_append(&head, variant->key, DIGEST_SIZE);
		buf_append(&head, variant->id, DIGEST_SIZE);
		field_close(&head, entry);
		field_put_text(&head, TAG_NAME, label_name(variant->label));
	}
	if ((head.len + sizeof(result)) % RESULT_ALIGN)
		field_put(&head, TAG_PADDING,
			  span_of(padding, -(head.len + 2 * sizeof(result)) % RESULT_ALIGN));
	buf_append(&head, result, sizeof(result));

	uint32_t len = (uint32_t)(head.len - frame) + result[1];
	if (head.failed) {
		connection_close(client);
	} else {
		memcpy(head.data + frame - sizeof(len), &len, sizeof(len));
		connection_reply(client, buf_span(&head), body);
	}
}

bool reply_is_counted(const struct submission *submission)
{
	return !(submission->flags & (COMPILE_AFRESH | COMPILE_AHEAD)) &&
	       (submission->flags & COMPILE_HIT_ONLY) != COMPILE_LOOKUP_ONLY;
}

void reply_count(struct counters *counters, const struct answer *answer)
{
	const struct submission *submission = answer->submission;
	const struct variant *variant = answer->variant;
	enum origin origin = answer->origin;

	if (variant->provisional)
		return;
	if (request_type(&submission->request)->is_step) {
		counters->values[COUNT_LINK_STEPS]++;
	} else if (answer->ahead == AHEAD_COMPILED) {
		counters_count(counters, COUNT_MISSES, &submission->request);
	} else if (origin == ORIGIN_COALESCED) {
		counters_count(counters, COUNT_COALESCED, &submission->request);
	} else if (origin == ORIGIN_CACHE) {
		counters_count(counters, COUNT_HITS, &submission->request);
		counters->values[COUNT_SAVED_US] += variant->compile_us;
		counters->values[COUNT_BUNDLE_HITS] += variant->next_hit_origin == ORIGIN_BUNDLE;
		counters->values[COUNT_REMOTE_HITS] += variant->next_hit_origin == ORIGIN_REMOTE;
		counters_time(counters, COUNT_HIT_LATENCY, monotonic_us() - submission->arrived_us);
	}
}
