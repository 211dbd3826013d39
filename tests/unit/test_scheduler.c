/* Whose turn it is to compile. */
#include "daemon/pool/scheduler.h"
#include "tests/unit/unit.h"

static struct config config;
static struct scheduler scheduler;
static struct table users;
static struct ticket tickets[8];
static size_t ticket_count;

static int set_up(void **state)
{
	config = (struct config){ .workers = 2, .user_jobs = 3 };
	scheduler = (struct scheduler){ &config, .users = LIST_INIT(scheduler.users),
					.ahead = LIST_INIT(scheduler.ahead) };
	ticket_count = 0;
	return 0;
}

static int tear_down(void **state)
{
	table_deinit(&users, user_free);
	return 0;
}

/* NULL if it is refused. */
static struct ticket *add(uid_t uid, bool background)
{
	struct ticket *ticket = &tickets[ticket_count++];

	*ticket = (struct ticket){ user_get(&users, (struct principal){ .id = uid }, 0), background,
				   .link = LIST_INIT(ticket->link) };
	return scheduler_add(&scheduler, ticket) ? ticket : NULL;
}

static struct ticket *start_next(void)
{
	struct ticket *ticket = scheduler_take(&scheduler);

	if (ticket)
		scheduler_note_start(&scheduler, ticket->user);
	return ticket;
}

static void work_ahead_gets_only_workers_that_nobody_wants(void **state)
{
	struct ticket *live = add(1, false), *ahead = &tickets[ticket_count++];

	*ahead = (struct ticket){ live->user, .ahead = true, .link = LIST_INIT(ahead->link) };
	assert_true(scheduler_add(&scheduler, ahead));
	assert_null(scheduler_take_ahead(&scheduler, 0));
	assert_ptr_equal(start_next(), live);
	assert_null(start_next());
	assert_null(scheduler_take_ahead(&scheduler, 1));
	assert_ptr_equal(scheduler_take_ahead(&scheduler, 0), ahead);
}

static void live_misses_go_before_background_work(void **state)
{
	struct ticket *background = add(1, true), *others = add(2, true), *live = add(1, false);

	assert_ptr_equal(start_next(), live);
	assert_ptr_equal(start_next(), others);
	assert_null(start_next());
	scheduler_note_end(&scheduler, live->user);
	assert_ptr_equal(start_next(), background);
}

static void the_user_with_the_fewest_running_goes_first(void **state)
{
	struct ticket *first = add(1, false), *second = add(1, false), *others = add(2, false);

	config.workers = 3;
	assert_ptr_equal(start_next(), first);
	assert_ptr_equal(start_next(), others);
	assert_ptr_equal(start_next(), second);
	assert_int_equal(scheduler.queued, 0);
}

static void an_idle_user_may_pass_the_limit_up_to_twice_it(void **state)
{
	config.workers = 1;
	add(1, false);
	add(1, false);
	assert_non_null(start_next());
	assert_null(start_next());
	struct ticket *idle = add(2, false);
	add(3, false);
	assert_ptr_equal(start_next(), idle);
	assert_null(start_next());
}

static void the_quota_spares_a_second_try_which_goes_first(void **state)
{
	struct ticket *tried = add(1, false);

	assert_ptr_equal(scheduler_take(&scheduler), tried);
	for (int i = 0; i < 3; i++)
		assert_non_null(add(1, false));
	assert_null(add(1, false));
	assert_true(scheduler_add(&scheduler, tried));
	assert_ptr_equal(scheduler_take(&scheduler), tried);
}

static void a_removed_ticket_gets_no_turn(void **state)
{
	struct ticket *ticket = add(1, false);

	scheduler_remove(&scheduler, ticket);
	scheduler_remove(&scheduler, ticket);
	assert_null(scheduler_take(&scheduler));
	assert_int_equal(scheduler.queued, 0);
}

#define scheduler_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		scheduler_test(work_ahead_gets_only_workers_that_nobody_wants),
		scheduler_test(live_misses_go_before_background_work),
		scheduler_test(the_user_with_the_fewest_running_goes_first),
		scheduler_test(an_idle_user_may_pass_the_limit_up_to_twice_it),
		scheduler_test(the_quota_spares_a_second_try_which_goes_first),
		scheduler_test(a_removed_ticket_gets_no_turn),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
