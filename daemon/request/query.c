#include "daemon/request/query.h"

#include "daemon/trace/check.h"
#include "daemon/entry/key.h"
#include "daemon/entry/label.h"
#include "daemon/explain/miss_log.h"
#include "daemon/request/lease.h"
#include "daemon/request/reply.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* After this long, a store that has not answered is taken to have nothing. */
#define STORE_READ_MS 3000
/* Whoever compiled waits this long for the entry to be committed, so an answer usually means so. */
#define STORE_WRITE_MS 100
/* A larger result could not be committed in that time. */
#define AWAITED_WRITE_MAX (16 << 20)
/* A larger request is hashed off the loop, where it would hold up other clients. */
#define HASHED_ON_LOOP_MAX (128 << 10)

struct query {
	enum query_state state;
	const struct queries *queries;
	struct job_spec spec; /* its slot is NULL until the key is known */
	struct pending pending;
	struct waiter waiter;
	struct ticket ticket;
	struct work_item hashing;
	size_t charged; /* to its user's memory */

	struct variants candidates;
	size_t next_candidate;
	uint64_t seen_serial; /* the slot's variants up to this have been candidates */
	struct check check;
	bool check_begun; /* on the next candidate */
	struct blob *stopped_at; /* the path at which the likeliest variant did not hold */

	uint64_t started_ms;
	uint64_t disk_since_ms; /* when it began to wait for a read or a write; or 0 */
	uint64_t coalescing_since_ms; /* or 0 if it never has */
	bool solo; /* it waits for no more jobs */
	bool has_fetched;
	struct variant *made;
};

static bool may_follow(enum query_state from, enum query_state to)
{
	if (from == QUERY_DONE || to == QUERY_DONE)
		return from != QUERY_DONE;
	if (from == QUERY_SAVING || to == QUERY_SAVING)
		return from == QUERY_COMPILING;
	return (from == QUERY_LOOKING) != (to == QUERY_LOOKING);
}

static void enter(struct query *query, enum query_state state)
{
	assert(may_follow(query->state, state));
	assert(!query->spec.job && !query->spec.lease);
	assert((state == QUERY_QUEUED) == !list_empty(&query->ticket.link));
	assert((state == QUERY_CHECKING) == (query->spec.client->awaited != 0));
	assert(state == QUERY_DONE || (state == QUERY_SAVING) == (query->made != NULL));
	query->state = state;
}

static uint64_t now_of(const struct query *query)
{
	return uv_now(query->queries->memcache->loop);
}

static bool has_flag(const struct query *query, enum compile_flag flag)
{
	return query->spec.submission->flags & flag;
}

static bool is_client_made(const struct query *query)
{
	return request_type(&query->spec.submission->request)->client_made;
}

static void charge(struct query *query, size_t bytes)
{
	query->spec.client->user->memory += bytes - query->charged;
	query->charged = bytes;
}

static void forget_candidates(struct query *query)
{
	check_deinit(&query->check);
	variants_deinit(&query->candidates);
	query->next_candidate = 0;
	query->check_begun = false;
	charge(query, query->spec.submission->message.len);
}

/* ---- Its end ---- */

/* Once for each build, as far as a few are remembered. */
static void log_missing_toolkit(const struct submission *submission)
{
	static uint64_t logged[64];
	uint64_t build =
		short_digest_of(span_of_text(submission->request.compiler), span_of("", 0));

	if (logged[build % COUNT_OF(logged)] == build)
		return;
	logged[build % COUNT_OF(logged)] = build;
	log_warn("uid %u compiles elsewhere, as this daemon cannot load %.300s (%.100s); see "
		 "--toolkit",
		 submission->from.uid, submission->library ? submission->library : "its compiler",
		 submission->request.compiler);
}

static void query_free(struct query *query)
{
	submission_unref(query->spec.submission);
	buf_deinit(&query->spec.label_digests);
	blob_unref(query->spec.cwd);
	blob_unref(query->stopped_at);
	variant_unref(query->made);
	free(query);
}

/* The client has had its reply, or has gone. */
static void end(struct query *query, enum failure failure)
{
	struct job_spec *spec = &query->spec;
	bool hashing = query->state == QUERY_HASHING;

	if (spec->job)
		job_cancel(spec->job);
	if (spec->lease)
		lease_cancel(spec->lease);
	if (spec->started && !request_type(&spec->submission->request)->is_step &&
	    !has_flag(query, query->made ? COMPILE_AFRESH : COMPILE_AFRESH | COMPILE_AHEAD))
		miss_log(query->queries->writeback, spec->client->owner->counters, spec->slot,
			 &(struct miss){ spec->submission, spec->cwd, query->made, failure,
					 query->stopped_at });
	connection_withdraw_question(spec->client);
	scheduler_remove(query->queries->scheduler, &query->ticket);
	enter(query, QUERY_DONE);

	spec->client->pending = NULL;
	list_remove(&query->waiter.in_slot);
	list_remove(&query->waiter.in_woken);
	forget_candidates(query);
	charge(query, 0);
	if (spec->slot)
		slot_unref(spec->slot);
	if (!hashing)
		query_free(query);
}

static void fail(struct query *query, enum failure failure, const char *text)
{
	const struct connections *owner = query->spec.client->owner;

	if (failure == FAILURE_TOOLKIT && owner->config->system) {
		owner->counters->values[COUNT_TOOLKIT_MISSING]++;
		log_missing_toolkit(query->spec.submission);
	}
	connection_fail(query->spec.client, failure, text);
	end(query, failure);
}

static void note_ahead(const struct query *query, const struct variant *variant, enum ahead how)
{
	const struct submission *submission = query->spec.submission;

	service_note_ahead(
		services_find(query->queries->services, &submission->from, submission->service),
		variant, how);
}

static void finish(struct query *query, struct variant *variant, enum origin origin)
{
	const struct job_spec *spec = &query->spec;
	struct answer answer = { spec->submission, variant, origin, AHEAD_NONE };
	bool counted = reply_is_counted(spec->submission);

	if (!has_flag(query, COMPILE_AHEAD)) {
		answer.ahead = services_note_answer(query->queries->services, spec->submission,
						    variant, counted);
	} else if (origin == ORIGIN_COMPILED) {
		answer.ahead = AHEAD_COMPILED;
	} else if (query->has_fetched && variant->next_hit_origin == ORIGIN_REMOTE) {
		answer.ahead = AHEAD_FETCHED;
		note_ahead(query, variant, AHEAD_FETCHED);
	}
	/* It was compiled for this run, though before it was asked for. */
	if (answer.ahead == AHEAD_COMPILED)
		answer.origin = ORIGIN_COMPILED;
	reply_send(spec->client, &answer);
	if (counted) {
		reply_count(spec->client->owner->counters, &answer);
		if (variant->next_hit_origin == ORIGIN_REMOTE)
			variant->next_hit_origin = ORIGIN_CACHE;
		slot_promote(spec->slot, variant);
		if (answer.origin != ORIGIN_COMPILED)
			writeback_hit(query->queries->writeback, spec->slot, variant,
				      spec->submission->from.id);
	}
	end(query, 0);
}

/* ---- Hashing ---- */

static void on_hashed(struct work_item *item)
{
	struct query *query = CONTAINER_OF(item, struct query, hashing);

	if (query->state == QUERY_DONE) {
		query_free(query);
		return;
	}
	enter(query, QUERY_LOOKING);
	waiter_wake(&query->waiter, query->queries->memcache);
}

/* Returns false if the query is to wait for it. */
static bool hash(struct query *query, void (*work)(struct work_item *item))
{
	query->hashing = (struct work_item){ .work = work, .done = on_hashed };
	if (query->spec.submission->encoded.len <= HASHED_ON_LOOP_MAX) {
		work(&query->hashing);
		return true;
	}
	enter(query, QUERY_HASHING);
	workqueue_submit(query->queries->hash_queue, &query->hashing);
	return false;
}

static void hash_key(struct work_item *item)
{
	struct submission *submission = CONTAINER_OF(item, struct query, hashing)->spec.submission;

	key_of_request(submission->key, submission->encoded);
}

static void hash_for_job(struct work_item *item)
{
	struct query *query = CONTAINER_OF(item, struct query, hashing);
	const struct request *request = &query->spec.submission->request;
	unsigned without = query->queries->memcache->config->without;

	label_put_digests(&query->spec.label_digests, request);
	must(query->spec.label_digests.data);
	/* A compile afresh may be checking what a prefix gave. */
	if (!(without & SPEEDUP_PREFIX) && !has_flag(query, COMPILE_AFRESH) &&
	    !is_client_made(query))
		cuts_find(&query->spec.staging.cuts, request);
}

/* ---- A hit ---- */

static bool disk_is_in_time(struct query *query, uint64_t limit_ms)
{
	if (!query->disk_since_ms)
		query->disk_since_ms = now_of(query);
	return now_of(query) - query->disk_since_ms < limit_ms;
}

/* Returns false if checking that variant would take the user over its memory. */
static bool begin_check(struct query *query, const struct variant *variant)
{
	const struct connection *client = query->spec.client;
	size_t cost = variant->trace.count * CHECK_BYTES_PER_STEP;

	if (cost && client->user->memory + cost > client->owner->config->user_memory)
		return false;
	charge(query, query->charged + cost);
	check_begin(&query->check, &variant->trace,
		    query->next_candidate + 1 == query->candidates.count);
	query->check_begun = true;
	query->disk_since_ms = 0;
	return true;
}

static bool is_candidate(const struct query *query, const struct variant *variant)
{
	return variant->serial > query->seen_serial &&
	       !has_flag(query, COMPILE_AFRESH | COMPILE_REPLACE) &&
	       (variant->owner == PRINCIPAL_ANYONE ||
		variant->owner == query->spec.submission->from.id);
}

static struct variant *next_candidate(struct query *query)
{
	const struct slot *slot = query->spec.slot;

	if (query->next_candidate == query->candidates.count) {
		forget_candidates(query);
		for (size_t i = 0; i < slot->variants.count; i++)
			if (is_candidate(query, slot->variants.at[i]))
				variants_add(&query->candidates, variant_ref(slot->variants.at[i]));
		query->seen_serial = slot->serial;
	}
	return query->candidates.count ? query->candidates.at[query->next_candidate] : NULL;
}

static void note_difference(struct query *query, const struct variant *variant)
{
	const char *path = variant->trace.steps[query->check.step].path;

	query->spec.difference = check_difference(&query->check);
	blob_unref(query->stopped_at);
	query->stopped_at = blob_new(span_of(path, strlen(path) + 1));
}

/* The one way to a hit. Returns false, with the query still looking, if no variant holds. */
static bool try_variants(struct query *query)
{
	for (struct variant *variant; (variant = next_candidate(query)); query->next_candidate++) {
		if (!query->check_begun && !begin_check(query, variant)) {
			fail(query, FAILURE_BUSY,
			     "this user's requests hold too much memory (--user-memory)");
			return true;
		}

		enum check_outcome outcome = check_run(&query->check, query->spec.client);
		if (outcome == CHECK_ASKED) {
			enter(query, QUERY_CHECKING);
			return true;
		}
		if (outcome == CHECK_HOLDS && variant->result && !variant->lost) {
			finish(query, variant,
			       query->coalescing_since_ms ? ORIGIN_COALESCED : ORIGIN_CACHE);
			return true;
		}
		if (outcome == CHECK_HOLDS && !variant->lost &&
		    disk_is_in_time(query, STORE_READ_MS)) {
			slot_load_result(query->spec.slot, variant);
			enter(query, QUERY_READING);
			return true;
		}
		if (outcome == CHECK_DIFFERS && query->next_candidate == 0)
			note_difference(query, variant);
		query->check_begun = false;
	}
	return false;
}

/* ---- A miss ---- */

/*
 * Nothing is stored. If the failure did not depend on any file, those who waited get it too.
 * Otherwise they compile side by side, rather than each in turn meeting the same time-out.
 */
static void share_failure(const struct query *leader, const struct job_outcome *outcome)
{
	list_for_each (link, &leader->spec.slot->waiters) {
		struct query *query = CONTAINER_OF(link, struct query, waiter.in_slot);
		if (!query->coalescing_since_ms || query->state >= QUERY_COMPILING ||
		    query->spec.difference != leader->spec.difference)
			continue;
		if (outcome->failure >= FAILURE_CRASHED && !outcome->read_a_file &&
		    !is_client_made(query))
			fail(query, outcome->failure, outcome->text);
		else
			query->solo = true;
	}
}

static void on_job_ended(struct job_spec *spec, const struct job_outcome *outcome)
{
	struct query *query = CONTAINER_OF(spec, struct query, spec);

	if (outcome->failure) {
		share_failure(query, outcome);
		fail(query, outcome->failure, outcome->text);
		return;
	}
	query->made = outcome->made;
	query->disk_since_ms = 0;
	enter(query, query->made ? QUERY_SAVING : QUERY_LOOKING);
	if (!query->made || has_flag(query, COMPILE_AFRESH))
		return;
	if (has_flag(query, COMPILE_AHEAD))
		note_ahead(query, query->made, AHEAD_COMPILED);
	query->made->source.arrival = FROM_COMPILE;
	query->made->replaces = has_flag(query, COMPILE_REPLACE) && is_client_made(query);
	if (slot_add(spec->slot, query->made) && query->made->owner == PRINCIPAL_ANYONE)
		tier_offer(query->queries->tier, spec->slot, query->made);
	writeback_put(query->queries->writeback, spec->slot, query->made,
		      spec->submission->from.id);
}

static bool may_coalesce(const struct query *query)
{
	uint64_t since = query->coalescing_since_ms;

	return !query->solo && (lease_may_suit(&query->spec) ||
				job_may_suit(&query->spec, since ? now_of(query) - since : 0));
}

static bool awaits(const struct query *query, enum slot_reading source)
{
	return query->spec.slot->reading == source &&
	       now_of(query) - query->started_ms < STORE_READ_MS;
}

/* With `turn`, a worker is free for it. */
static void compile_or_queue(struct query *query, bool turn)
{
	if (!query->spec.label_digests.len && !hash(query, hash_for_job))
		return;
	if (is_client_made(query)) {
		enter(query, QUERY_COMPILING);
		lease_start(&query->spec);
	} else if (turn) {
		enter(query, QUERY_COMPILING);
		job_start(query->queries->jobs, &query->spec);
	} else if (scheduler_add(query->queries->scheduler, &query->ticket)) {
		enter(query, QUERY_QUEUED);
	} else {
		query->spec.client->owner->counters->values[COUNT_REFUSED]++;
		fail(query, FAILURE_BUSY, "this user has too many queued compiles (--user-jobs)");
	}
}

static void handle_miss(struct query *query, bool turn)
{
	const struct submission *submission = query->spec.submission;
	struct why why;
	bool can_compile = is_client_made(query) ||
			   forkservers_library_for(query->queries->jobs->forkservers,
						   &submission->request, submission->library, &why);
	/* Work ahead may be put off for long, so other nodes must not wait for it. */
	bool can_share = is_client_made(query) ? submission->from.shares
					       : can_compile && !has_flag(query, COMPILE_AHEAD);

	if (query->spec.slot->reading == SLOT_READ && !has_flag(query, COMPILE_LOOKUP_ONLY))
		services_note_miss(query->queries->services, submission);
	if (awaits(query, SLOT_READING_BUNDLES)) {
		enter(query, QUERY_READING);
	} else if (has_flag(query, COMPILE_LOOKUP_ONLY)) {
		if (has_flag(query, COMPILE_ASK_REMOTE) &&
		    tier_fetch(query->queries->tier, query->spec.slot, false))
			enter(query, QUERY_FETCHING);
		else
			fail(query, FAILURE_ABSENT, "it is not in the cache");
	} else if (may_coalesce(query)) {
		if (!query->coalescing_since_ms)
			query->coalescing_since_ms = now_of(query);
		enter(query, QUERY_COALESCING);
	} else if (!has_flag(query, COMPILE_AFRESH | COMPILE_ALONE | COMPILE_REPLACE) &&
		   tier_fetch(query->queries->tier, query->spec.slot, can_share)) {
		query->has_fetched = true;
		enter(query, QUERY_FETCHING);
	} else if (!can_compile) {
		fail(query, FAILURE_TOOLKIT, why.text);
	} else {
		compile_or_queue(query, turn);
	}
}

/* ---- What moves it on ---- */

static void look(struct query *query, bool turn)
{
	scheduler_remove(query->queries->scheduler, &query->ticket);
	if (query->state != QUERY_LOOKING)
		enter(query, QUERY_LOOKING);
	if (!query->spec.slot) {
		query->spec.slot =
			memcache_get(query->queries->memcache, query->spec.submission->key);
		query->started_ms = now_of(query);
		list_append(&query->spec.slot->waiters, &query->waiter.in_slot);
	}
	if (awaits(query, SLOT_READING_STORE))
		enter(query, QUERY_READING);
	else if (!try_variants(query))
		handle_miss(query, turn);
}

static void advance(struct query *query, bool turn)
{
	if (query->spec.client->channel.closing) {
		end(query, 0);
		return;
	}
	switch (query->state) {
	case QUERY_HASHING:
	case QUERY_CHECKING:
	case QUERY_COMPILING:
		break; /* Only what it waits for ends these. */
	case QUERY_SAVING:
		if (!query->made->saving || query->made->result->len > AWAITED_WRITE_MAX ||
		    !disk_is_in_time(query, STORE_WRITE_MS))
			finish(query, query->made, ORIGIN_COMPILED);
		break;
	case QUERY_QUEUED:
		/* It keeps its place unless there is something new to do. */
		if (turn || query->seen_serial != query->spec.slot->serial || may_coalesce(query))
			look(query, turn);
		break;
	default:
		look(query, false);
	}
}

static struct ticket *next_ticket(const struct queries *queries)
{
	struct scheduler *scheduler = queries->scheduler;

	while (scheduler->queued && scheduler->running >= scheduler->config->workers &&
	       jobs_preempt(queries->jobs))
		;
	struct ticket *ticket = scheduler_take(scheduler);
	return ticket || list_empty(&scheduler->ahead)
		       ? ticket
		       : scheduler_take_ahead(scheduler, jobs_count_unawaited(queries->jobs));
}

void queries_advance(const struct queries *queries)
{
	struct list *woken = &queries->memcache->woken;

	for (;;) {
		struct ticket *ticket = list_empty(woken) ? next_ticket(queries) : NULL;
		if (ticket)
			advance(CONTAINER_OF(ticket, struct query, ticket), true);
		else if (!list_empty(woken))
			advance(CONTAINER_OF(list_pop(woken), struct query, waiter.in_woken),
				false);
		else
			return;
	}
}

static bool on_answered(struct pending *pending, const struct field *answer)
{
	struct query *query = CONTAINER_OF(pending, struct query, pending);

	if (query->spec.lease)
		return lease_answered(query->spec.lease, answer);
	if (query->state == QUERY_COMPILING)
		return job_answered(query->spec.job, answer);
	assert(query->state == QUERY_CHECKING);
	if (!check_take_answer(&query->check, query->spec.client, answer))
		return false;
	look(query, false);
	return true;
}

static void on_abandoned(struct pending *pending)
{
	end(CONTAINER_OF(pending, struct query, pending), 0);
}

/* So that it notices its deadlines. */
static void on_tick(struct pending *pending)
{
	struct query *query = CONTAINER_OF(pending, struct query, pending);

	waiter_wake(&query->waiter, query->queries->memcache);
}

enum query_state query_state_of(const struct connection *client)
{
	return client->pending ? CONTAINER_OF(client->pending, struct query, pending)->state
			       : QUERY_DONE;
}

void query_start(const struct queries *queries, struct connection *client, struct span message)
{
	struct submission *submission;
	struct why why;
	int r = submission_new(&submission, message, &client->user->principal, &why);

	if (r < 0) {
		connection_fail(client,
				r == -E2BIG    ? FAILURE_LIMIT
				: r == -ENOMEM ? FAILURE_BUSY
					       : FAILURE_INVALID,
				why.text);
		return;
	}

	struct query *query = must(malloc(sizeof(*query)));
	*query = (struct query){
		.queries = queries,
		.spec = { .client = client, .submission = submission, .ended = on_job_ended },
		.pending = { on_answered, on_abandoned, on_tick },
		.waiter = { LIST_INIT(query->waiter.in_slot), LIST_INIT(query->waiter.in_woken),
			    submission->flags & COMPILE_AHEAD },
		.ticket = { .user = client->user,
			    .background = submission->flags & COMPILE_BACKGROUND,
			    .ahead = submission->flags & COMPILE_AHEAD,
			    .link = LIST_INIT(query->ticket.link) },
		.solo = submission->flags & (COMPILE_AFRESH | COMPILE_ALONE | COMPILE_REPLACE),
	};
	client->pending = &query->pending;
	charge(query, message.len);
	services_note_request(queries->services, submission);
	if (hash(query, hash_key))
		look(query, false);
}
