#include "daemon/request/lease.h"

#include "daemon/entry/label.h"
#include "daemon/trace/check.h"
#include "daemon/trace/writer.h"
#include "daemon/util/alloc.h"
#include "proto/limits.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Others stop waiting for a holder that is silent this long. Its result is still taken. */
#define SILENCE_MS 5000

struct lease {
	struct job_spec *spec;
	struct list in_slot;

	/* Once the client has made its result. */
	struct blob *result_bytes;
	struct blob *outline_bytes;
	struct result result;
	struct trace outline;
	struct check check;
	size_t charged; /* to its user's memory */
};

void lease_start(struct job_spec *spec)
{
	static const uint32_t grant[2] = { MSG_LEASE, 0 };
	struct lease *lease = must(calloc(1, sizeof(*lease)));

	assert(!spec->lease);
	lease->spec = spec;
	list_init(&lease->in_slot);
	list_append(&spec->slot->leases, &lease->in_slot);
	spec->lease = lease;
	spec->client->leased = true;
	spec->client->heard_ms = uv_now(spec->client->owner->loop);
	channel_send(&spec->client->channel, span_of(grant, sizeof(grant)), NULL);
}

void lease_cancel(struct lease *lease)
{
	struct job_spec *spec = lease->spec;

	connection_withdraw_question(spec->client);
	spec->client->leased = false;
	spec->client->user->memory -= lease->charged;
	spec->lease = NULL;
	list_remove(&lease->in_slot);
	slot_wake(spec->slot);
	check_deinit(&lease->check);
	trace_deinit(&lease->outline);
	blob_unref(lease->result_bytes);
	blob_unref(lease->outline_bytes);
	free(lease);
}

static void end(struct lease *lease, struct job_outcome outcome)
{
	struct job_spec *spec = lease->spec;

	lease_cancel(lease);
	spec->ended(spec, &outcome);
}

static void fail(struct lease *lease, enum failure failure, const char *text)
{
	end(lease, (struct job_outcome){ .failure = failure, .text = text });
}

static void make_variant(struct lease *lease)
{
	struct job_spec *spec = lease->spec;
	const struct submission *submission = spec->submission;
	struct counters *counters = spec->client->owner->counters;
	struct trace_writer writer = { 0 };
	struct variant *made = NULL;
	struct buf label = { 0 };
	bool whole = true;

	for (size_t i = 0; whole && i < lease->outline.count; i++)
		whole = trace_writer_add(&writer, lease->outline.steps[i].path,
					 check_stamp(&lease->check, i),
					 check_digest(&lease->check, i));
	label_write(&label, &submission->request, &lease->result);
	buf_append(&label, spec->label_digests.data, spec->label_digests.len);
	if (whole && !label.failed)
		variant_with_result(&made, submission->key, principal_as_owner(&submission->from),
				    buf_span(&label), buf_span(&writer.steps), lease->result_bytes);
	buf_deinit(&label);
	trace_writer_deinit(&writer);
	if (!made) {
		fail(lease, FAILURE_LIMIT, "the result is too large to keep");
		return;
	}
	counters->values[COUNT_COMPILES]++;
	counters_count(counters, COUNT_MISSES, &submission->request);
	spec->started++;
	end(lease, (struct job_outcome){ .made = made });
}

static void fill_in_trace(struct lease *lease)
{
	enum check_outcome outcome = check_run(&lease->check, lease->spec->client);

	if (outcome == CHECK_HOLDS)
		make_variant(lease);
	else if (outcome == CHECK_DIFFERS)
		fail(lease, FAILURE_UNCACHEABLE, "a file changed during the compile");
}

static bool decode_made(struct lease *lease, struct span message)
{
	struct span result, outline;
	const char *cwd = fields_text(message, TAG_CWD);

	if (cwd && strlen(cwd) < LIMIT_PATH)
		lease->spec->cwd = blob_new(span_of(cwd, strlen(cwd) + 1));
	if (!fields_find(message, TAG_RESULT, &result) ||
	    !fields_find(message, TAG_TRACE, &outline))
		return false;
	lease->outline_bytes = blob_new(outline);
	lease->result_bytes = channel_keep(&lease->spec->client->channel, result);
	return lease->outline_bytes &&
	       result_decode(&lease->result, blob_span(lease->result_bytes)) == 0 &&
	       trace_decode(&lease->outline, blob_span(lease->outline_bytes)) == 0;
}

static void take_made(struct lease *lease, struct span message)
{
	struct connection *client = lease->spec->client;

	if (!decode_made(lease, message)) {
		fail(lease, FAILURE_UNCACHEABLE, "the client made no result");
		return;
	}
	lease->charged = message.len + lease->outline.count * CHECK_BYTES_PER_STEP;
	client->user->memory += lease->charged;
	if (client->user->memory > client->owner->config->user_memory) {
		fail(lease, FAILURE_BUSY,
		     "this user's requests hold too much memory (--user-memory)");
		return;
	}
	check_begin(&lease->check, &lease->outline, true);
	lease->check.outline = true;
	fill_in_trace(lease);
}

bool lease_answered(struct lease *lease, const struct field *answer)
{
	if (answer->tag == MSG_MADE)
		take_made(lease, answer->value);
	else if (check_take_answer(&lease->check, lease->spec->client, answer))
		fill_in_trace(lease);
	else
		return false;
	return true;
}

bool lease_may_suit(const struct job_spec *spec)
{
	list_for_each (link, &spec->slot->leases) {
		const struct job_spec *other = CONTAINER_OF(link, struct lease, in_slot)->spec;
		const struct connection *holder = other->client;
		if (other->difference == spec->difference &&
		    (holder->user == spec->client->user || other->submission->from.shares) &&
		    (holder->awaited ||
		     uv_now(holder->owner->loop) - holder->heard_ms < SILENCE_MS))
			return true;
	}
	return false;
}
