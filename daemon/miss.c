#include "daemon/miss.h"

#include "daemon/command.h"
#include "daemon/daemon.h"
#include "daemon/explain.h"
#include "daemon/label.h"
#include "daemon/store/history.h"
#include "proto/limits.h"
#include "proto/row.h"
#include "proto/stream.h"

#include <stdlib.h>
#include <string.h>

struct miss {
	struct store_chore chore;
	struct blob *message;
	struct blob *cwd;
	struct variant *made;
	struct variants mounted;
	uint8_t key[DIGEST_SIZE];
	uid_t uid;
	enum failure failure;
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

static void record(struct miss *miss, const struct request *request, struct span label)
{
	struct daemon *daemon = miss->chore.daemon;
	struct explanation explanation;
	struct buf bytes = { 0 };
	struct dossier dossier;
	size_t brief = dossier_write(&bytes, blob_span(miss->message), request, miss->uid,
				     (const char *)blob_span(miss->cwd).data);
	struct span whole = brief ? buf_span(&bytes) : span_of(NULL, 0);
	int64_t row = miss->made ? history_row_of(daemon->store, miss->made->id) : 0;

	dossier_read(&dossier, whole, STORE_ANYONE);
	explain(daemon->store,
		&(struct inquiry){ .viewer = command_viewer(miss->uid),
				   .key = miss->key,
				   .portrait = { label, &dossier },
				   .made = miss->made,
				   .row = row ? row : INT64_MAX,
				   .asked_us = miss->asked_us,
				   .mounted = miss->mounted },
		&explanation);
	daemon->counters.values[COUNT_MISSED_FOR + explanation.account.reason]++;

	struct past_miss past = { .time_us = miss->asked_us,
				  .took_us = miss->took_us,
				  .uid = miss->uid,
				  .key = miss->key,
				  .id = miss->made ? miss->made->id : NULL,
				  .nearest = explanation.has_nearest ? explanation.nearest : NULL,
				  .kind = row_text(label, "kind"),
				  .name = row_text(label, "name"),
				  .arch = row_text(label, "arch"),
				  .outcome = outcome_of(miss, row != 0),
				  .reason = miss_reason_name(explanation.account.reason),
				  .cause = account_close(&explanation.account) };
	history_add_miss(daemon->store, &past, whole, brief);
	log_debug("%s for uid %u missed: %s", past.name, (unsigned)miss->uid, past.cause);
	account_deinit(&explanation.account);
	dossier_deinit(&dossier);
	buf_deinit(&bytes);
}

static void miss_work(struct store_chore *chore)
{
	struct miss *miss = CONTAINER_OF(chore, struct miss, chore);
	struct buf label = { 0 };
	struct request request;
	struct span encoded;
	struct why why;

	fields_find(blob_span(miss->message), TAG_REQUEST, &encoded);
	if (request_decode(&request, encoded, &why) < 0) {
		chore->daemon->counters.values[COUNT_MISSED_FOR + MISSED_UNKNOWN]++;
		return;
	}
	if (!miss->made) {
		label_write(&label, &request, NULL);
		label_put_digests(&label, &request);
	}
	record(miss, &request, miss->made ? miss->made->label : buf_span(&label));
	request_deinit(&request);
	buf_deinit(&label);
}

static void miss_done(struct store_chore *chore)
{
	struct miss *miss = CONTAINER_OF(chore, struct miss, chore);

	chore->daemon->keeper.backlog -= miss->message->len;
	blob_unref(miss->message);
	blob_unref(miss->cwd);
	variant_unref(miss->made);
	variants_deinit(&miss->mounted);
	free(miss);
}

void miss_note(const struct ask *ask)
{
	struct daemon *daemon = ask->client->daemon;
	uid_t uid = ask->client->user->uid;

	if (!ask->counted || ask->request.kind == REQUEST_LINK_STEP ||
	    (ask->flags & COMPILE_AFRESH))
		return;
	const struct variants *known = &ask->slot->variants;
	uint64_t took_us = monotonic_us() - ask->started_us;
	if (ask->made)
		counters_time(&daemon->counters, COUNT_MISS_LATENCY, took_us);
	if (daemon->keeper.backlog > KEEPER_BACKLOG_MAX) {
		daemon->counters.values[COUNT_MISSED_FOR + MISSED_UNKNOWN]++;
		return;
	}

	struct miss *miss = must(malloc(sizeof(*miss)));
	*miss = (struct miss){ .chore = { .work = miss_work, .done = miss_done },
			       .message = blob_ref(ask->message),
			       .cwd = ask->cwd ? blob_ref(ask->cwd) : NULL,
			       .made = ask->made ? variant_ref(ask->made) : NULL,
			       .uid = uid,
			       .failure = ask->failure,
			       .asked_us = wall_clock_us() - (int64_t)took_us,
			       .took_us = took_us };
	memcpy(miss->key, ask->slot->key, DIGEST_SIZE);
	/* A bundle may hold anybody's paths. */
	for (size_t i = 0; command_viewer(uid) == STORE_ANYONE && i < known->count; i++)
		if (known->at[i]->origin == ORIGIN_BUNDLE)
			variants_add(&miss->mounted, variant_ref(known->at[i]));
	daemon->keeper.backlog += miss->message->len;
	keeper_submit(daemon, &miss->chore);
}

void miss_hear(struct ask *ask, const struct field *answer)
{
	const char *cwd = ask->cwd ? NULL : fields_text(answer->value, TAG_CWD);

	if (cwd && strlen(cwd) < LIMIT_PATH)
		ask->cwd = blob_new(span_of(cwd, strlen(cwd) + 1));
}
