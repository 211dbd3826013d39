/* Errands that have ended, and wait their turn to upload or to drop a lease. */
#include "daemon/remote/internal.h"

#include <errno.h>
#include <string.h>

#define UPLOAD_TRIES 3
#define BACKLOG_BYTES (256 * MIB)

static size_t weight_of(const struct errand *errand)
{
	return sizeof(*errand) + (errand->compiled ? variant_memory(errand->compiled) : 0);
}

void backlog_remove(struct errand *errand)
{
	errand->courier->backlog_count--;
	errand->courier->backlog_bytes -= weight_of(errand);
	errand_free(errand);
}

static int upload_work(struct trip *trip, struct shelf *shelf)
{
	struct errand *errand = CONTAINER_OF(trip, struct errand, trip);
	int r = errand->compiled ? shelf_put(shelf, errand->compiled) : 0;
	struct why why = shelf->why;

	/* If this fails the lease expires. */
	if (r >= 0 && errand->search.leased)
		shelf_lease(shelf, errand->search.key, LEASE_DROP, 0);
	shelf->why = why;
	return r;
}

static void upload_done(struct trip *trip)
{
	struct errand *errand = CONTAINER_OF(trip, struct errand, trip);
	struct courier *courier = errand->courier;

	courier_debrief(courier, trip);
	if (errand->compiled && trip->outcome != -ECANCELED) {
		courier_count(courier, trip->outcome ? COUNT_REMOTE_ERRORS : COUNT_REMOTE_UPLOADS);
		errand->tries++;
	}
	if (trip->outcome == REMOTE_REFUSED)
		courier_complain(courier, true, trip->trouble);
	if (trip->outcome < 0 && errand->compiled && errand->tries < UPLOAD_TRIES) {
		errand->leased = errand->search.leased = false;
		list_append(&courier->backlog, &errand->link);
	} else {
		backlog_remove(errand);
	}
	backlog_send(courier);
}

/* Two uploads of one key would each write the index without the other's id. */
static bool is_being_sent(struct courier *courier, const uint8_t key[DIGEST_SIZE])
{
	list_for_each (link, &courier->sending)
		if (memcmp(CONTAINER_OF(link, struct errand, link)->search.key, key, DIGEST_SIZE) ==
		    0)
			return true;
	return false;
}

void backlog_send(struct courier *courier)
{
	list_for_each (link, &courier->backlog) {
		struct errand *errand = CONTAINER_OF(link, struct errand, link);
		if (lane_pending(courier->uploading) == UPLOAD_THREADS || courier->depot.down ||
		    courier->depot.stop)
			return;
		if (is_being_sent(courier, errand->search.key))
			continue;
		list_append(&courier->sending, link);
		errand->trip = (struct trip){ .work = upload_work, .done = upload_done };
		trip_start(&errand->trip, &courier->depot, courier->uploading);
	}
}

void backlog_take(struct errand *errand)
{
	struct courier *courier = errand->courier;

	if (errand->compiled && courier->backlog_bytes + weight_of(errand) > BACKLOG_BYTES) {
		courier_count(courier, COUNT_REMOTE_ERRORS);
		courier_complain(courier, true, "too much is waiting to be sent");
		variant_unref(errand->compiled);
		errand->compiled = NULL;
	}
	if (!errand->compiled && (!errand->leased || courier->down)) {
		errand_free(errand);
		return;
	}
	search_deinit(&errand->search);
	courier->backlog_count++;
	courier->backlog_bytes += weight_of(errand);
	list_append(&courier->backlog, &errand->link);
	backlog_send(courier);
}
