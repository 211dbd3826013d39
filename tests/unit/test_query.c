/* A request's states, from its arrival to its answer. */
#include "tests/unit/parts.h"

#define assert_state(peer, state) assert_int_equal(query_state_of((peer).client), state)

/* Starts a query at once, without turning the loop. */
static void start(struct peer *peer, const char *source, uint64_t flags)
{
	struct buf message = { 0 };

	peer_connect(peer, 1000);
	put_compile(&message, source, flags);
	query_start(&parts.queries, peer->client, buf_span(&message));
	buf_deinit(&message);
}

static void show_header(struct peer *peer, const char *contents)
{
	struct buf answer = { 0 };

	assert_int_equal(peer_hear(peer), MSG_STAT);
	assert_state(*peer, QUERY_CHECKING);
	put_stamp(&answer, contents);
	peer_say(peer, MSG_STAMPS, &answer);
	parts_settle();
	assert_int_equal(peer_hear(peer), MSG_READ);
	put_contents(&answer, stamp_of(contents), contents);
	peer_say(peer, MSG_CONTENTS, &answer);
	parts_settle();
}

static void assert_failure(struct peer *peer, enum failure failure)
{
	assert_state(*peer, QUERY_DONE);
	assert_int_equal(peer_hear(peer), MSG_FAILURE);
	assert_int_equal(fields_number(peer->message, TAG_FAILURE, 0), failure);
}

static void assert_result(struct peer *peer, uint64_t status)
{
	assert_state(*peer, QUERY_DONE);
	assert_int_equal(peer_hear(peer), MSG_RESULT);
	assert_int_equal(peer_status(peer), status);
}

static void a_hit_in_memory_is_answered_at_once(void **state)
{
	struct peer peer;

	parts_add_variant("a", NULL, 7);
	parts_settle();
	start(&peer, "a", 0);
	assert_result(&peer, 7);
	start(&peer, "a", COMPILE_LOOKUP_ONLY);
	assert_result(&peer, 7);
	start(&peer, "a", COMPILE_HIT_ONLY);
	assert_result(&peer, 7);
	assert_int_equal(parts.counters.values[COUNT_HITS], 2);
}

static void a_miss_reads_then_queues_and_takes_a_variant_that_comes_meanwhile(void **state)
{
	struct peer peer;

	start(&peer, "a", 0);
	assert_state(peer, QUERY_READING);
	parts_settle();
	assert_state(peer, QUERY_QUEUED);
	connections_tick(&parts.connections);
	parts_settle();
	assert_state(peer, QUERY_QUEUED);

	while (peer_hear(&peer) == MSG_HEARTBEAT)
		;
	parts_add_variant("a", NULL, 7);
	parts_settle();
	assert_result(&peer, 7);
	assert_int_equal(parts.scheduler.queued, 0);
}

static void each_client_gets_the_variant_of_its_own_header(void **state)
{
	struct peer one, two, three;

	parts_add_variant("a", "one", 1);
	parts_add_variant("a", "two", 2);
	parts_settle();
	start(&one, "a", 0);
	start(&two, "a", 0);
	start(&three, "a", 0);
	show_header(&two, "two");
	show_header(&three, "three");
	show_header(&one, "one");
	assert_result(&one, 1);
	assert_result(&two, 2);
	assert_state(three, QUERY_QUEUED);
}

static void a_lookup_and_a_user_over_the_quota_are_refused(void **state)
{
	struct peer peers[4];

	start(&peers[0], "a", COMPILE_LOOKUP_ONLY);
	for (size_t i = 1; i < COUNT_OF(peers); i++)
		start(&peers[i], "a", 0);
	parts_settle();
	assert_failure(&peers[0], FAILURE_ABSENT);
	assert_state(peers[2], QUERY_QUEUED);
	assert_failure(&peers[3], FAILURE_BUSY);
}

static void a_compile_afresh_passes_over_what_there_is(void **state)
{
	struct peer peer;

	parts_add_variant("a", NULL, 7);
	start(&peer, "a", COMPILE_AFRESH);
	parts_settle();
	assert_state(peer, QUERY_QUEUED);
}

/* The teardown checks that nothing is left of any. */
static void a_client_may_go_in_any_state(void **state)
{
	static char large[1 << 20];
	struct peer queued, checking, reading, hashing;

	parts_add_variant("b", "one", 1);
	start(&queued, "a", 0);
	start(&checking, "b", 0);
	parts_settle();
	start(&reading, "c", 0);
	start(&hashing, memset(large, ' ', sizeof(large) - 1), 0);
	assert_state(queued, QUERY_QUEUED);
	assert_state(checking, QUERY_CHECKING);
	assert_state(reading, QUERY_READING);
	assert_state(hashing, QUERY_HASHING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		parts_test(a_hit_in_memory_is_answered_at_once),
		parts_test(a_miss_reads_then_queues_and_takes_a_variant_that_comes_meanwhile),
		parts_test(each_client_gets_the_variant_of_its_own_header),
		parts_test(a_lookup_and_a_user_over_the_quota_are_refused),
		parts_test(a_compile_afresh_passes_over_what_there_is),
		parts_test(a_client_may_go_in_any_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
