/* A fetch while it is its owner's: its questions, and its wait for another node's lease. */
#include "daemon/remote/internal.h"
#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>

#define POLL_MAX_MS 500

void fetch_free(struct fetch *fetch)
{
	list_remove(&fetch->link);
	fetch_steps_deinit(&fetch->steps);
	variant_unref(fetch->compiled);
	free(fetch);
}

void fetch_count(const struct fetch *fetch, enum counter counter)
{
	if (!fetch->uncounted)
		remote_count(fetch->remote, counter);
}

/* The fetch may be gone afterwards. */
static void say_compile(struct fetch *fetch, enum counter why)
{
	fetch_count(fetch, why);
	fetch->asking = false;
	fetch->spent = true;
	fetch->answer(fetch->context, &(struct variants){ 0 }, fetch->refusal_error);
}

static void wait_for_holder(struct fetch *fetch)
{
	struct remote *remote = fetch->remote;
	uint64_t now = remote_now_ms(remote);

	if (!fetch->wait_began_ms) {
		fetch->wait_began_ms = now;
		remote_count(remote, COUNT_REMOTE_WAITS);
	}
	/* Polling adds at most a quarter to the wait. */
	uint64_t waited = now - fetch->wait_began_ms;
	fetch->poll_ms = now + BUSY_TICK_MS + (waited / 4 < POLL_MAX_MS ? waited / 4 : POLL_MAX_MS);
	if (waited > remote->wait_max_ms)
		say_compile(fetch, COUNT_REMOTE_MISSES);
}

static int ask_work(struct remote_task *task, struct objects *objects)
{
	return fetch_steps_next(&CONTAINER_OF(task, struct fetch, task)->steps, objects);
}

static void ask_done(struct remote_task *task)
{
	struct fetch *fetch = CONTAINER_OF(task, struct fetch, task);
	struct variants found = fetch->steps.found;

	fetch->steps.found = (struct variants){ 0 };
	fetch->in_flight = false;
	fetch->leased = fetch->steps.leased;
	fetch->refusal_error = fetch->steps.refusal_error;
	remote_note_outcome(fetch->remote, task);
	if (fetch->ended) {
		backlog_take(fetch);
	} else if (fetch->asking && task->outcome == STEP_WAIT) {
		wait_for_holder(fetch);
	} else if (fetch->asking && found.count) {
		fetch->asking = false;
		fetch->answer(fetch->context, &found, fetch->refusal_error);
	} else if (fetch->asking) {
		say_compile(fetch, task->outcome < 0 ? COUNT_REMOTE_ERRORS : COUNT_REMOTE_MISSES);
	}
	variants_deinit(&found);
}

static void send_asking(struct fetch *fetch)
{
	fetch->in_flight = true;
	fetch->task = (struct remote_task){ .work = ask_work, .done = ask_done };
	remote_task_start(&fetch->task, &fetch->remote->conn_pool, fetch->remote->asking);
}

struct fetch *fetch_new(struct remote *remote, const uint8_t key[DIGEST_SIZE],
			fetch_answer_fn *answer, void *context)
{
	struct fetch *fetch = must(calloc(1, sizeof(*fetch)));

	*fetch = (struct fetch){ .remote = remote, .answer = answer, .context = context };
	fetch->spent = keyring_latest(remote->conn_pool.keyring)->trusted.len == 0;
	memcpy(fetch->steps.key, key, DIGEST_SIZE);
	list_init(&fetch->link);
	list_append(&remote->open, &fetch->link);
	remote_set_pace(remote);
	return fetch;
}

void fetch_prepare(struct fetch *fetch, const struct variants *known, bool may_lease)
{
	fetch->steps.use_leases = may_lease && backend_has_leases(fetch->remote->conn_pool.backend);
	for (size_t i = 0; i < known->count; i++)
		buf_append(&fetch->steps.known, known->at[i]->id, DIGEST_SIZE);
}

void fetch_leave_uncounted(struct fetch *fetch)
{
	fetch->uncounted = true;
}

bool fetch_ask(struct fetch *fetch)
{
	if (!fetch->spent && fetch->remote->down) {
		fetch_count(fetch, COUNT_REMOTE_ERRORS);
		fetch->spent = true;
	}
	if (fetch->spent)
		return false;
	fetch->asking = true;
	send_asking(fetch);
	return true;
}

void fetch_end(struct fetch *fetch, struct variant *compiled)
{
	fetch->ended = true;
	fetch->asking = false;
	if (compiled && keyring_latest(fetch->remote->conn_pool.keyring)->secret)
		fetch->compiled = variant_ref(compiled);
	if (!fetch->in_flight)
		backlog_take(fetch);
}

/* An answer may end any fetch, so each is taken off the list before it is looked at. */
void fetches_tick(struct remote *remote)
{
	struct list unseen = LIST_INIT(unseen);

	for (struct list *link; (link = list_pop(&remote->open));)
		list_append(&unseen, link);
	for (struct list *link; (link = list_pop(&unseen));) {
		struct fetch *fetch = CONTAINER_OF(link, struct fetch, link);
		list_append(&remote->open, link);
		if (fetch->asking && fetch->in_flight && remote_task_is_overdue(&fetch->task))
			remote_mark_down(remote, "it did not answer in time");
		if (fetch->asking && remote->down)
			say_compile(fetch, COUNT_REMOTE_ERRORS);
		else if (fetch->asking && !fetch->in_flight &&
			 remote_now_ms(remote) >= fetch->poll_ms)
			send_asking(fetch);
	}
}
