/* The remote's health, the upkeep of leases and connections, and the timer that drives them. */
#include "daemon/remote/internal.h"

#include <errno.h>
#include <stdlib.h>

#define ASKING_THREADS 8

#define QUIET_TICK_MS 250
#define RENEW_MS (LEASE_MS / 4)
#define WAIT_MAX_MS 120000
#define PROBE_MIN_MS 500
#define PROBE_MAX_MS 5000
#define IDLE_MS 30000
#define FLUSH_MS 10000
#define COMPLAIN_MS 60000

static void on_tick(uv_timer_t *timer);

uint64_t courier_now_ms(const struct courier *courier)
{
	return uv_now(courier->timer.loop);
}

void courier_count(struct courier *courier, enum counter counter)
{
	courier->depot.counters->values[counter]++;
}

void courier_set_pace(struct courier *courier)
{
	bool busy = !list_empty(&courier->open) || courier->flush_until_ms;
	uint64_t period = busy ? BUSY_TICK_MS : QUIET_TICK_MS;

	if (!busy && !courier->down && !courier->backlog_count && !courier->tidying.due_ms)
		uv_timer_stop(&courier->timer);
	else if (!uv_is_active((uv_handle_t *)&courier->timer) ||
		 uv_timer_get_repeat(&courier->timer) != period)
		uv_timer_start(&courier->timer, on_tick, period, period);
}

/* Between the pause and half of it, so that a cluster's nodes do not all come back at once. */
static void plan_probe(struct courier *courier)
{
	uint64_t pause = courier->probe_pause_ms;

	courier->probe.due_ms = courier_now_ms(courier) + pause - uv_hrtime() % (pause / 2);
	courier->probe_pause_ms = 2 * pause < PROBE_MAX_MS ? 2 * pause : PROBE_MAX_MS;
}

void courier_go_down(struct courier *courier, const char *trouble)
{
	courier->depot.down = true;
	if (courier->down || courier->depot.stop)
		return;
	courier->down = true;
	plan_probe(courier);
	log_warn("the remote %s is passed over until it recovers: %s", courier_label(courier),
		 trouble ? trouble : "it failed");
}

void courier_complain(struct courier *courier, bool of_upload, const char *text)
{
	uint64_t *last = &courier->complained_ms[of_upload];

	if (*last && courier_now_ms(courier) - *last < COMPLAIN_MS)
		return;
	*last = courier_now_ms(courier);
	log_warn("%s the remote %s: %s", of_upload ? "cannot upload to" : "refused an entry of",
		 courier_label(courier), text);
}

void courier_debrief(struct courier *courier, const struct trip *trip)
{
	if (trip->outcome == -ECANCELED)
		return;
	courier->tidying.due_ms = courier_now_ms(courier) + IDLE_MS;
	if (trip->refusal)
		courier_complain(courier, false, trip->refusal);
	if (trip->outcome < 0)
		courier_go_down(courier, trip->trouble);
	else if (!trip->bold && !courier->down)
		courier->probe_pause_ms = PROBE_MIN_MS;
}

static void upkeep_done(struct trip *trip)
{
	struct upkeep *upkeep = CONTAINER_OF(trip, struct upkeep, trip);

	upkeep->away = false;
	buf_deinit(&upkeep->keys);
	courier_debrief(upkeep->courier, trip);
}

static int probe_work(struct trip *trip, struct shelf *shelf)
{
	(void)trip;
	return shelf_probe(shelf);
}

static void probe_done(struct trip *trip)
{
	struct courier *courier = CONTAINER_OF(trip, struct courier, probe.trip);
	bool was_down = courier->down;

	upkeep_done(trip);
	courier_set_pace(courier);
	why_set(&courier->probe_trouble, 0, "%s",
		trip->outcome >= 0 ? ""
		: trip->trouble	   ? trip->trouble
				   : "it failed");
	if (trip->outcome < 0) {
		if (was_down)
			plan_probe(courier);
		if (courier->flush_until_ms)
			courier->depot.stop = true;
		return;
	}
	if (!was_down)
		return;
	courier->down = false;
	courier->depot.down = false;
	log_info("the remote %s has recovered", courier_label(courier));
	backlog_send(courier);
}

static int renewal_work(struct trip *trip, struct shelf *shelf)
{
	const struct buf *keys = &CONTAINER_OF(trip, struct upkeep, trip)->keys;
	int r = 0;

	for (size_t at = 0; r >= 0 && at < keys->len; at += DIGEST_SIZE)
		r = shelf_lease(shelf, keys->data + at, LEASE_RENEW, LEASE_MS);
	return r;
}

/* A server takes only so many clients, and most nodes are quiet most of the time. */
static int tidying_work(struct trip *trip, struct shelf *shelf)
{
	remote_link_free(shelf->link);
	shelf->link = must(remote_link_new(trip->depot->remote));
	depot_close_idle(trip->depot);
	return 0;
}

static void tidying_done(struct trip *trip)
{
	CONTAINER_OF(trip, struct upkeep, trip)->away = false;
}

static bool is_due(const struct upkeep *upkeep)
{
	return !upkeep->away && courier_now_ms(upkeep->courier) >= upkeep->due_ms;
}

static void start_upkeep(struct upkeep *upkeep)
{
	upkeep->away = true;
	trip_start(&upkeep->trip, &upkeep->courier->depot, upkeep->courier->asking);
}

static void renew_leases(struct courier *courier)
{
	struct list *lists[] = { &courier->open, &courier->backlog, &courier->sending };

	for (size_t i = 0; i < COUNT_OF(lists); i++) {
		list_for_each (link, lists[i]) {
			struct errand *errand = CONTAINER_OF(link, struct errand, link);
			if (errand->leased)
				buf_append(&courier->renewal.keys, errand->search.key, DIGEST_SIZE);
		}
	}
	courier->renewal.due_ms = courier_now_ms(courier) + RENEW_MS;
	if (courier->renewal.keys.len)
		start_upkeep(&courier->renewal);
}

static void on_closed(uv_handle_t *timer)
{
	struct courier *courier = CONTAINER_OF(timer, struct courier, timer);

	depot_deinit(&courier->depot);
	courier->closed(courier->closed_context);
	free(courier);
}

/* Returns whether the courier has closed. */
static bool tend_closing(struct courier *courier)
{
	bool flushed = !courier->backlog_count;

	list_for_each (link, &courier->open)
		flushed &= !CONTAINER_OF(link, struct errand, link)->compiled;
	if (flushed || courier_now_ms(courier) >= courier->flush_until_ms)
		courier->depot.stop = true;
	if (!courier->depot.stop || lane_pending(courier->asking) ||
	    lane_pending(courier->uploading))
		return false;
	if (courier->backlog_count)
		log_warn("gave up %zu upload%s to the remote %s", courier->backlog_count,
			 courier->backlog_count == 1 ? "" : "s", courier_label(courier));
	for (struct list *link; (link = list_pop(&courier->backlog));)
		backlog_remove(CONTAINER_OF(link, struct errand, link));
	lane_close(courier->asking);
	lane_close(courier->uploading);
	uv_close((uv_handle_t *)&courier->timer, on_closed);
	return true;
}

static void on_tick(uv_timer_t *timer)
{
	struct courier *courier = CONTAINER_OF(timer, struct courier, timer);

	if (courier->flush_until_ms && tend_closing(courier))
		return;
	if (courier->depot.stop)
		return;
	errands_tend(courier);
	if (courier->down && is_due(&courier->probe))
		start_upkeep(&courier->probe);
	if (!courier->down && is_due(&courier->renewal))
		renew_leases(courier);
	if (courier->tidying.due_ms && is_due(&courier->tidying)) {
		courier->tidying.due_ms = 0;
		start_upkeep(&courier->tidying);
	}
	courier_set_pace(courier);
}

int courier_new(struct courier **out, uv_loop_t *loop, const struct config *config,
		const struct keyring *keyring, struct counters *counters, struct why *why)
{
	struct remote *remote;
	int r = remote_new(&remote, config->remote, why);

	if (r < 0)
		return why_set(why, r, "cannot use the remote: %s", why->text);
	struct courier *courier = *out = must(calloc(1, sizeof(*courier)));
	*courier = (struct courier){
		.depot = { .remote = remote,
			   .keyring = keyring,
			   .counters = counters,
			   .timeout_us = config->remote_timeout * 1000 },
		.asking = lane_new(loop, ASKING_THREADS),
		.uploading = lane_new(loop, UPLOAD_THREADS),
		.wait_max_ms = config->compile_timeout < WAIT_MAX_MS ? config->compile_timeout
								     : WAIT_MAX_MS,
		.open = LIST_INIT(courier->open),
		.backlog = LIST_INIT(courier->backlog),
		.sending = LIST_INIT(courier->sending),
		.probe_pause_ms = PROBE_MIN_MS,
		.probe = { .trip = { .work = probe_work, .done = probe_done, .bold = true },
			   .courier = courier },
		.renewal = { .trip = { .work = renewal_work, .done = upkeep_done },
			     .courier = courier },
		.tidying = { .trip = { .work = tidying_work, .done = tidying_done, .bold = true },
			     .courier = courier },
	};
	depot_init(&courier->depot);
	must_succeed(uv_timer_init(loop, &courier->timer));
	return 0;
}

void courier_close(struct courier *courier, void (*closed)(void *context), void *context)
{
	courier->closed = closed;
	courier->closed_context = context;
	courier->flush_until_ms = courier_now_ms(courier) + FLUSH_MS;
	courier->probe.due_ms = 0;
	uv_timer_start(&courier->timer, on_tick, 0, BUSY_TICK_MS);
}

const char *courier_label(const struct courier *courier)
{
	return remote_label(courier->depot.remote);
}

bool courier_is_up(const struct courier *courier)
{
	return !courier->down;
}

size_t courier_backlog(const struct courier *courier)
{
	return courier->backlog_count;
}

void courier_probe(struct courier *courier)
{
	if (!courier->probe.away)
		start_upkeep(&courier->probe);
}

const char *courier_probe_outcome(const struct courier *courier)
{
	return courier->probe.away ? NULL : courier->probe_trouble.text;
}
