#include "daemon/explain/miss_log.h"

#include "daemon/explain/explain.h"
#include "daemon/entry/label.h"
#include "proto/row.h"
#include "daemon/util/alloc.h"
#include "proto/util/clock.h"

#include <stdlib.h>

#define FAILED_HEADER_BYTES_MAX 16384

struct miss_record {
	struct store_work item;
	struct counters *counters;
	struct miss miss;
	principal_id viewer;
	struct variants bundled;
	struct passed_over passed_over;
	int64_t asked_us;
	uint64_t took_us;
};

static const char *outcome_of(const struct miss *miss, bool stored)
{
	if (miss->made)
		return !stored ? "not stored" : miss->made->failed ? "error" : "compiled";
	switch (miss->failure) {
	case FAILURE_CRASHED:
		return "crashed";
	case FAILURE_TIMED_OUT:
		return "timed out";
	case FAILURE_MEMORY:
		return "out of memory";
	case FAILURE_UNCACHEABLE:
		return "uncacheable";
	default:
		return miss->failure ? "refused" : "abandoned";
	}
}

static void record_work(struct store_work *item)
{
	struct miss_record *record = CONTAINER_OF(item, struct miss_record, item);
	const struct miss *miss = &record->miss;
	const struct submission *submission = miss->submission;
	struct store *store = item->writeback->memcache->store;
	SCOPED(buf) bytes = { 0 }, own_label = { 0 };
	SCOPED(provenance) provenance = { 0 };
	SCOPED(arena) arena = { 0 };

	if (!miss->made) {
		label_write(&own_label, &submission->request, NULL);
		label_put_digests(&own_label, &submission->request);
	}
	struct span label = miss->made ? miss->made->label : buf_span(&own_label);
	size_t brief =
		provenance_write(&bytes, submission->message, &submission->request,
				 submission->from.id, (const char *)blob_span(miss->cwd).data);
	struct span whole = brief ? buf_span(&bytes) : span_of(NULL, 0);
	int64_t row = miss->made ? history_row_of(store, miss->made->id) : 0;

	provenance_read(&provenance, whole, PRINCIPAL_ANYONE);
	struct inquiry inquiry = { .viewer = record->viewer,
				   .key = submission->key,
				   .side = { label, &provenance },
				   .made = miss->made,
				   .stopped_at = (const char *)blob_span(miss->stopped_at).data,
				   .row = row ? row : INT64_MAX,
				   .asked_us = record->asked_us,
				   .bundled = record->bundled,
				   .passed_over = record->passed_over };
	struct past_miss past = { .time_us = record->asked_us,
				  .took_us = record->took_us,
				  .viewer = submission->from.id,
				  .key = submission->key,
				  .id = miss->made ? miss->made->id : NULL,
				  .kind = row_text(label, "kind"),
				  .name = row_text(label, "name"),
				  .arch = row_text(label, "arch"),
				  .outcome = outcome_of(miss, row != 0) };
	enum miss_reason reason = explain(store, &inquiry, &past, &arena);
	record->counters->values[COUNT_MISSED_FOR + reason]++;

	/* Some programs fail hundreds of times, each with one more header than the last. */
	if (miss->made && miss->made->failed &&
	    request_header_bytes(&submission->request) > FAILED_HEADER_BYTES_MAX)
		whole.len = brief;
	history_add_miss(store, &past, whole, brief);
	log_debug("%s for uid %u missed: %s", past.name, submission->from.uid, past.cause);
}

static void record_done(struct store_work *item)
{
	struct miss_record *record = CONTAINER_OF(item, struct miss_record, item);

	item->writeback->backlog -= record->miss.submission->message.len;
	submission_unref(record->miss.submission);
	blob_unref(record->miss.cwd);
	blob_unref(record->miss.stopped_at);
	variant_unref(record->miss.made);
	variants_deinit(&record->bundled);
	free(record);
}

void miss_log(struct writeback *writeback, struct counters *counters, const struct slot *slot,
	      const struct miss *miss)
{
	uint64_t took_us = monotonic_us() - miss->submission->arrived_us;

	/* A client that takes no lease asks only once it has compiled. */
	if (miss->made && miss->made->compile_us > took_us)
		took_us = miss->made->compile_us;
	if (miss->made)
		counters_time(counters, COUNT_MISS_LATENCY, took_us);
	if (writeback->backlog > WRITEBACK_BACKLOG_MAX) {
		counters->values[COUNT_MISSED_FOR + MISSED_UNKNOWN]++;
		return;
	}

	struct miss_record *record = must(malloc(sizeof(*record)));
	*record = (struct miss_record){ .item = { .work = record_work, .done = record_done },
					.counters = counters,
					.miss = { submission_ref(miss->submission),
						  blob_ref(miss->cwd), variant_ref(miss->made),
						  miss->failure, blob_ref(miss->stopped_at) },
					.viewer = principal_as_viewer(&miss->submission->from),
					.passed_over = slot->passed_over,
					.asked_us = wall_clock_us() - (int64_t)took_us,
					.took_us = took_us };
	/* A bundle may hold anybody's paths. */
	for (size_t i = 0; record->viewer == PRINCIPAL_ANYONE && i < slot->variants.count; i++)
		if (slot->variants.at[i]->next_hit_origin == ORIGIN_BUNDLE)
			variants_add(&record->bundled, variant_ref(slot->variants.at[i]));
	writeback->backlog += miss->submission->message.len;
	writeback_submit(writeback, &record->item);
}
