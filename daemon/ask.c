#include "daemon/ask.h"

#include "daemon/daemon.h"
#include "daemon/job.h"
#include "daemon/label.h"
#include "daemon/miss.h"
#include "daemon/serve.h"
#include "daemon/tier.h"
#include "proto/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* After this long, a store that has not answered is taken to have nothing. */
#define STORE_READ_MS 3000
/* Whoever compiled waits this long for the entry to be committed, so an answer usually means so. */
#define STORE_WRITE_MS 100
/* A larger request is hashed off the loop, where it would hold up other clients. */
#define HASHED_ON_LOOP_MAX (128 << 10)

static uint64_t now_of(const struct ask *ask)
{
	return uv_now(&ask->client->daemon->loop);
}

static void charge(struct ask *ask, size_t bytes)
{
	ask->client->user->memory += bytes - ask->charged;
	ask->charged = bytes;
}

static void forget_candidates(struct ask *ask)
{
	check_deinit(&ask->check);
	variants_deinit(&ask->candidates);
	ask->next_candidate = 0;
	ask->checking = false;
	charge(ask, ask->message->len);
}

static void ask_free(struct ask *ask)
{
	request_deinit(&ask->request);
	buf_deinit(&ask->label_digests);
	blob_unref(ask->message);
	blob_unref(ask->cwd);
	free(ask);
}

void ask_cancel(struct ask *ask)
{
	if (!ask)
		return;
	if (ask->job)
		job_cancel(ask->job);
	miss_note(ask);
	client_withdraw_question(ask->client);
	queue_remove(ask);
	list_remove(&ask->in_slot);
	list_remove(&ask->in_ready);
	ask->client->ask = NULL;
	forget_candidates(ask);
	charge(ask, 0);
	variant_unref(ask->made);
	if (ask->slot)
		slot_unref(ask->slot);
	ask->client = NULL;
	if (!ask->hashing)
		ask_free(ask);
}

static void on_hashed(struct chore *chore)
{
	struct ask *ask = CONTAINER_OF(chore, struct ask, chore);

	ask->hashing = false;
	if (ask->client)
		ask_wake(ask);
	else
		ask_free(ask);
}

/* Returns false if the ask is to wait for it. `work` may read only the request. */
static bool hash(struct ask *ask, void (*work)(struct chore *chore))
{
	ask->chore = (struct chore){ .work = work, .done = on_hashed };
	ask->hashing = ask->encoded.len > HASHED_ON_LOOP_MAX;
	if (ask->hashing)
		lane_submit(ask->client->daemon->hash_lane, &ask->chore);
	else
		work(&ask->chore);
	return !ask->hashing;
}

static void hash_key(struct chore *chore)
{
	struct ask *ask = CONTAINER_OF(chore, struct ask, chore);

	key_of_request(ask->key, ask->encoded);
}

static void hash_for_job(struct chore *chore)
{
	struct ask *ask = CONTAINER_OF(chore, struct ask, chore);

	label_put_digests(&ask->label_digests, &ask->request);
	if (!(ask->without & SPEEDUP_PREFIX))
		cuts_find(&ask->cuts, &ask->request, !(ask->without & SPEEDUP_HOIST));
	ask->hashed_for_job = true;
}

void ask_fail(struct ask *ask, enum failure failure, const char *text)
{
	client_fail(ask->client, failure, text);
	ask->failure = failure;
	ask_cancel(ask);
}

static void finish(struct ask *ask, struct variant *variant, enum origin origin)
{
	struct order order = { ask->client, ask->request.kind, ask->flags, ask->started_us };

	serve(&order, ask->slot, variant, origin);
	ask_cancel(ask);
}

/* Whether the ask should go on waiting for one variant to be read or written. */
static bool patient(struct ask *ask, uint64_t limit_ms)
{
	if (!ask->disk_since_ms)
		ask->disk_since_ms = now_of(ask);
	return now_of(ask) - ask->disk_since_ms < limit_ms;
}

/* Returns false if checking that variant would take the user over its memory. */
static bool begin_check(struct ask *ask, const struct variant *variant)
{
	size_t cost = variant->trace.count * CHECK_BYTES_PER_STEP;

	if (cost && ask->client->user->memory + cost > ask->slot->daemon->config.user_memory)
		return false;
	charge(ask, ask->charged + cost);
	check_begin(&ask->check, &variant->trace, ask->next_candidate + 1 == ask->candidates.count);
	ask->checking = true;
	ask->disk_since_ms = 0;
	return true;
}

static struct variant *next_candidate(struct ask *ask)
{
	const struct slot *slot = ask->slot;

	if (ask->next_candidate == ask->candidates.count) {
		forget_candidates(ask);
		for (size_t i = 0; !(ask->flags & COMPILE_AFRESH) && i < slot->variants.count; i++)
			if (slot->variants.at[i]->serial > ask->seen_serial)
				variants_add(&ask->candidates, variant_ref(slot->variants.at[i]));
		ask->seen_serial = slot->serial;
	}
	return ask->candidates.count ? ask->candidates.at[ask->next_candidate] : NULL;
}

/* Returns true if the ask has been answered, or is waiting for its client or the store. */
static bool try_variants(struct ask *ask)
{
	for (struct variant *variant; (variant = next_candidate(ask)); ask->next_candidate++) {
		if (!ask->checking && !begin_check(ask, variant)) {
			ask_fail(ask, FAILURE_BUSY,
				 "this user's requests hold too much memory (--user-memory)");
			return true;
		}
		enum check_outcome outcome = check_run(&ask->check, ask->client);
		if (outcome == CHECK_ASKED)
			return true;
		if (outcome == CHECK_HOLDS && variant->result && !variant->lost) {
			finish(ask, variant,
			       ask->waiting_since_ms ? ORIGIN_COALESCED : ORIGIN_CACHE);
			return true;
		}
		if (outcome == CHECK_HOLDS && !variant->lost && patient(ask, STORE_READ_MS)) {
			slot_load_result(ask->slot, variant);
			return true;
		}
		if (outcome == CHECK_DIFFERS && ask->next_candidate == 0)
			ask->difference = check_difference(&ask->check);
		ask->checking = false;
	}
	return false;
}

static void on_fetched(struct slot *slot, bool found_new)
{
	slot->remote = found_new ? REMOTE_UNASKED : REMOTE_CLEARED;
	slot_wake(slot);
	slot_unref(slot);
}

/* Returns true if the ask is to wait for another's job, or for the remote. */
static bool wait_for_others(struct ask *ask, bool can_compile)
{
	struct slot *slot = ask->slot;

	if (!ask->solo && job_may_suit(ask)) {
		if (!ask->waiting_since_ms)
			ask->waiting_since_ms = now_of(ask);
		return true;
	}
	if (slot->remote == REMOTE_UNASKED && tier_has_remote(slot->daemon->tier)) {
		slot->remote = REMOTE_ASKING;
		tier_fetch(slot->daemon->tier, slot_ref(slot), can_compile, on_fetched);
	}
	return slot->remote == REMOTE_ASKING;
}

static bool store_is_late(const struct ask *ask)
{
	return now_of(ask) - ask->started_ms >= STORE_READ_MS;
}

/* No variant holds. */
static void handle_miss(struct ask *ask, bool turn)
{
	struct why why;

	if (ask->slot->reading == SLOT_READING_BUNDLES && !store_is_late(ask))
		return;
	if (ask->flags & COMPILE_LOOKUP_ONLY) {
		ask_fail(ask, FAILURE_ABSENT, "it is not in the cache");
		return;
	}
	bool can_compile =
		templates_library_for(ask->client->daemon, &ask->request, ask->library, &why);
	if (!(ask->flags & COMPILE_AFRESH) && wait_for_others(ask, can_compile))
		return;
	if (!can_compile)
		ask_fail(ask, FAILURE_TOOLKIT, why.text);
	else if (!ask->hashed_for_job && !hash(ask, hash_for_job))
		return;
	else if (turn)
		job_start(ask);
	else if (!queue_add(ask))
		ask_fail(ask, FAILURE_BUSY, "this user has too many queued compiles (--user-jobs)");
}

static void join_slot(struct ask *ask)
{
	ask->slot = index_get(ask->client->daemon, ask->key);
	ask->started_ms = now_of(ask);
	list_append(&ask->slot->asks, &ask->in_slot);
}

/* With `turn`, a worker is free for it. */
static void advance(struct ask *ask, bool turn)
{
	bool queued = !list_empty(&ask->in_queue);

	if (ask->client->channel.closing) {
		ask_cancel(ask);
		return;
	}
	if (ask->job || ask->hashing || ask->client->awaited)
		return;
	if (!ask->slot)
		join_slot(ask);
	if (ask->made) {
		if (!ask->made->saving || !patient(ask, STORE_WRITE_MS))
			finish(ask, ask->made, ORIGIN_COMPILED);
		return;
	}
	if (ask->slot->reading == SLOT_READING_STORE && !store_is_late(ask))
		return;
	/* Whatever wakes a queued ask, it keeps its place unless there is something new to do. */
	if (queued && ask->seen_serial == ask->slot->serial && (ask->solo || !job_may_suit(ask)))
		return;

	queue_remove(ask);
	ask->had_turn |= turn;
	if (!try_variants(ask))
		handle_miss(ask, turn);
}

void ask_wake(struct ask *ask)
{
	if (list_empty(&ask->in_ready))
		list_append(&ask->client->daemon->ready, &ask->in_ready);
}

void ask_advance_all(struct daemon *daemon)
{
	for (;;) {
		struct list *link = list_pop(&daemon->ready);
		struct ask *ask =
			link ? CONTAINER_OF(link, struct ask, in_ready) : queue_take(daemon);
		if (!ask)
			return;
		advance(ask, !link);
	}
}

bool ask_answered(struct ask *ask, const struct field *answer)
{
	if (ask->job) {
		miss_hear(ask, answer);
		return job_answered(ask->job, answer);
	}
	if (!check_take_answer(&ask->check, ask->client, answer))
		return false;
	advance(ask, false);
	return true;
}

void ask_start(struct client *client, struct span message)
{
	uint64_t started_us = monotonic_us(), flags = fields_number(message, TAG_FLAGS, 0);
	struct why why;
	struct ask *ask = must(calloc(1, sizeof(*ask)));
	ask->message = blob_new(message);
	fields_find(blob_span(ask->message), TAG_REQUEST, &ask->encoded);
	int r = ask->message ? request_decode(&ask->request, ask->encoded, &why)
			     : why_set(&why, -ENOMEM, "the daemon is out of memory");
	if (r < 0) {
		client_fail(client,
			    r == -E2BIG	   ? FAILURE_LIMIT
			    : r == -ENOMEM ? FAILURE_BUSY
					   : FAILURE_INVALID,
			    why.text);
		blob_unref(ask->message);
		free(ask);
		return;
	}
	ask->library = fields_text(blob_span(ask->message), TAG_LIBRARY);
	ask->flags = flags;
	ask->started_us = started_us;
	ask->solo = ask->counted = ask->plain = flags & COMPILE_AFRESH;
	ask->client = client;
	ask->without = client->daemon->config.without;
	list_init(&ask->in_slot);
	list_init(&ask->in_ready);
	list_init(&ask->in_queue);
	client->ask = ask;
	charge(ask, message.len);
	hash(ask, hash_key);
	advance(ask, false);
}
