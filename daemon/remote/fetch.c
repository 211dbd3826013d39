/* An errand while it is its owner's: its questions, and its wait for another node's lease. */
#include "daemon/remote/internal.h"

#include <stdlib.h>
#include <string.h>

#define POLL_MAX_MS 500

void errand_free(struct errand *errand)
{
	list_remove(&errand->link);
	search_deinit(&errand->search);
	variant_unref(errand->compiled);
	free(errand);
}

/* The errand may be gone afterwards. */
static void say_compile(struct errand *errand, enum counter why)
{
	courier_count(errand->courier, why);
	errand->asking = false;
	errand->spent = true;
	errand->answer(errand->context, &(struct variants){ 0 });
}

static void wait_for_holder(struct errand *errand)
{
	struct courier *courier = errand->courier;
	uint64_t now = courier_now_ms(courier);

	if (!errand->wait_began_ms) {
		errand->wait_began_ms = now;
		courier_count(courier, COUNT_REMOTE_WAITS);
	}
	/* Polling adds at most a quarter to the wait. */
	uint64_t waited = now - errand->wait_began_ms;
	errand->poll_ms =
		now + BUSY_TICK_MS + (waited / 4 < POLL_MAX_MS ? waited / 4 : POLL_MAX_MS);
	if (waited > courier->wait_max_ms)
		say_compile(errand, COUNT_REMOTE_MISSES);
}

static int ask_work(struct trip *trip, struct shelf *shelf)
{
	return search_step(&CONTAINER_OF(trip, struct errand, trip)->search, shelf);
}

static void ask_done(struct trip *trip)
{
	struct errand *errand = CONTAINER_OF(trip, struct errand, trip);
	struct variants found = errand->search.found;

	errand->search.found = (struct variants){ 0 };
	errand->away = false;
	errand->leased = errand->search.leased;
	courier_debrief(errand->courier, trip);
	if (errand->ended) {
		backlog_take(errand);
	} else if (errand->asking && trip->outcome == SEARCH_WAIT) {
		wait_for_holder(errand);
	} else if (errand->asking && found.count) {
		errand->asking = false;
		errand->answer(errand->context, &found);
	} else if (errand->asking) {
		say_compile(errand, trip->outcome < 0 ? COUNT_REMOTE_ERRORS : COUNT_REMOTE_MISSES);
	}
	variants_deinit(&found);
}

static void send_asking(struct errand *errand)
{
	errand->away = true;
	errand->trip = (struct trip){ .work = ask_work, .done = ask_done };
	trip_start(&errand->trip, &errand->courier->depot, errand->courier->asking);
}

struct errand *errand_new(struct courier *courier, const uint8_t key[DIGEST_SIZE],
			  errand_answer_fn *answer, void *context)
{
	struct errand *errand = must(calloc(1, sizeof(*errand)));

	*errand = (struct errand){ .courier = courier,
				   .search.use_leases = remote_has_leases(courier->depot.remote),
				   .answer = answer,
				   .context = context,
				   .spent = courier->depot.keyring->trusted.len == 0 };
	memcpy(errand->search.key, key, DIGEST_SIZE);
	list_init(&errand->link);
	list_append(&courier->open, &errand->link);
	courier_set_pace(courier);
	return errand;
}

void errand_forgo_lease(struct errand *errand)
{
	errand->search.use_leases = false;
}

void errand_skip(struct errand *errand, const uint8_t id[DIGEST_SIZE])
{
	if (!errand->spent)
		buf_append(&errand->search.known, id, DIGEST_SIZE);
}

bool errand_ask(struct errand *errand)
{
	if (!errand->spent && errand->courier->down) {
		courier_count(errand->courier, COUNT_REMOTE_ERRORS);
		errand->spent = true;
	}
	if (errand->spent)
		return false;
	errand->asking = true;
	send_asking(errand);
	return true;
}

void errand_end(struct errand *errand, struct variant *compiled)
{
	errand->ended = true;
	errand->asking = false;
	if (compiled && errand->courier->depot.keyring->secret)
		errand->compiled = variant_ref(compiled);
	if (!errand->away)
		backlog_take(errand);
}

/* An answer may end any errand, so each is taken off the list before it is looked at. */
void errands_tend(struct courier *courier)
{
	struct list unseen = LIST_INIT(unseen);

	for (struct list *link; (link = list_pop(&courier->open));)
		list_append(&unseen, link);
	for (struct list *link; (link = list_pop(&unseen));) {
		struct errand *errand = CONTAINER_OF(link, struct errand, link);
		list_append(&courier->open, link);
		if (errand->asking && errand->away && trip_is_overdue(&errand->trip))
			courier_go_down(courier, "it did not answer in time");
		if (errand->asking && courier->down)
			say_compile(errand, COUNT_REMOTE_ERRORS);
		else if (errand->asking && !errand->away &&
			 courier_now_ms(courier) >= errand->poll_ms)
			send_asking(errand);
	}
}
