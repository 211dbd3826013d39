#include "daemon/pool/scheduler.h"

#include <assert.h>

bool scheduler_add(struct scheduler *scheduler, struct ticket *ticket)
{
	struct user *user = ticket->user;
	struct list *queued = &user->queued[ticket->background];

	assert(list_empty(&ticket->link));
	if (ticket->ahead) {
		list_append(ticket->had_turn ? scheduler->ahead.next : &scheduler->ahead,
			    &ticket->link);
		return true;
	}
	if (user->queued_count >= scheduler->config->user_jobs && !ticket->had_turn)
		return false;
	list_append(ticket->had_turn ? queued->next : queued, &ticket->link);
	scheduler->queued++;
	if (user->queued_count++ == 0)
		list_append(&scheduler->users, &user->in_queue);
	return true;
}

void scheduler_remove(struct scheduler *scheduler, struct ticket *ticket)
{
	if (list_empty(&ticket->link))
		return;
	list_remove(&ticket->link);
	if (ticket->ahead)
		return;
	scheduler->queued--;
	if (--ticket->user->queued_count == 0)
		list_remove(&ticket->user->in_queue);
}

static bool goes_before(const struct user *user, const struct user *other)
{
	bool live = !list_empty(&user->queued[0]), other_live = !list_empty(&other->queued[0]);

	return live != other_live ? live : user->running < other->running;
}

struct ticket *scheduler_take(struct scheduler *scheduler)
{
	struct user *best = NULL;

	list_for_each (link, &scheduler->users) {
		struct user *user = CONTAINER_OF(link, struct user, in_queue);
		if (!best || goes_before(user, best))
			best = user;
	}
	if (!best)
		return NULL;

	/*
	 * One user's slow compiles could hold every worker for minutes. So a user with nothing
	 * running may start one live compile beyond the limit, up to twice the limit in all.
	 */
	bool background = list_empty(&best->queued[0]);
	uint64_t limit = scheduler->config->workers * (best->running || background ? 1 : 2);
	if (scheduler->running >= limit)
		return NULL;

	struct ticket *ticket = CONTAINER_OF(best->queued[background].next, struct ticket, link);
	list_append(&scheduler->users, &best->in_queue);
	scheduler_remove(scheduler, ticket);
	ticket->had_turn = true;
	return ticket;
}

/* One worker's core is left to the service itself. */
struct ticket *scheduler_take_ahead(struct scheduler *scheduler, size_t unawaited)
{
	uint64_t workers = scheduler->config->workers;
	bool has_room = scheduler->running < workers && unawaited + 1 < workers;
	struct list *link = has_room && !scheduler->queued ? list_pop(&scheduler->ahead) : NULL;

	if (!link)
		return NULL;
	CONTAINER_OF(link, struct ticket, link)->had_turn = true;
	return CONTAINER_OF(link, struct ticket, link);
}

void scheduler_note_start(struct scheduler *scheduler, struct user *user)
{
	scheduler->running++;
	user->running++;
}

void scheduler_note_end(struct scheduler *scheduler, struct user *user)
{
	assert(scheduler->running && user->running);
	scheduler->running--;
	user->running--;
}
