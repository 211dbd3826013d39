/* Whether a trace holds in a client's view, and what the client is asked on the way. */
#include "daemon/trace/check.h"
#include "tests/unit/parts.h"

/* The contents of the paths "0", "1" and "2". */
#define FILES(...) ((const char *[3]){ __VA_ARGS__ })

static size_t paths_asked, files_read;
static uint64_t difference;
static bool all_are_copies;

static void answer(struct check *check, struct peer *peer, const char **files)
{
	bool reading = peer_hear(peer) == MSG_READ;
	struct reader reader = reader_of(peer->message);
	struct buf fields = { 0 }, stamps = { 0 };
	struct field path;

	while (field_next(&reader, &path)) {
		const char *contents = files[path.value.data[0] - '0'];
		struct stamp stamp = stamp_of(contents);
		stamp.device = all_are_copies ? path.value.data[0] : 0;
		buf_append(&stamps, &stamp, sizeof(stamp));
		if (reading)
			put_contents(&fields, stamp, contents);
		++*(reading ? &files_read : &paths_asked);
	}
	if (!reading)
		field_put(&fields, TAG_STAMPS, buf_span(&stamps));
	peer->client->awaited = 0;
	assert_true(check_take_answer(
		check, peer->client,
		&(struct field){ reading ? MSG_CONTENTS : MSG_STAMPS, buf_span(&fields) }));
	buf_deinit(&fields);
	buf_deinit(&stamps);
}

static bool holds(uid_t uid, const char **traced, const char **files)
{
	struct trace_writer writer = { 0 };
	struct check check = { 0 };
	enum check_outcome outcome;
	struct trace trace;
	struct peer peer;

	for (int i = 0; i < 3; i++)
		trace_file(&writer, (char[]){ (char)('0' + i), 0 }, traced[i]);
	assert_int_equal(trace_decode(&trace, trace_writer_trace(&writer, true)), 0);
	peer_connect(&peer, uid);
	peer.client->pending = &(struct pending){ 0 };
	paths_asked = files_read = 0;
	check_begin(&check, &trace, true);
	while ((outcome = check_run(&check, peer.client)) == CHECK_ASKED)
		answer(&check, &peer, files);
	difference = outcome == CHECK_DIFFERS ? check_difference(&check) : 0;

	peer.client->pending = NULL;
	check_deinit(&check);
	trace_deinit(&trace);
	trace_writer_deinit(&writer);
	return outcome == CHECK_HOLDS;
}

static void only_the_same_files_hold(void **state)
{
	const char **traced = FILES(NULL, "a", "b");

	assert_true(holds(1, traced, traced));
	assert_false(holds(2, traced, FILES("shadow", "a", "b")));
	assert_false(holds(3, traced, FILES(NULL, "a", "b, edited")));
	assert_false(holds(4, traced, FILES(NULL, NULL, "b")));
}

static void paths_that_were_one_file_must_still_be(void **state)
{
	assert_true(holds(1, FILES("a", "a"), FILES("a", "a")));
	all_are_copies = true;
	assert_false(holds(2, FILES("a", "a"), FILES("a", "a")));
	all_are_copies = false;
}

static void a_stamp_spares_reading_for_its_own_user_alone(void **state)
{
	const char **files = FILES(NULL, "a", "b");

	assert_true(holds(1, files, files) && files_read == 2);
	assert_true(holds(1, files, files) && files_read == 0);
	assert_true(holds(2, files, files) && files_read == 2);
}

static void a_system_daemon_names_no_path_past_a_file_that_the_user_lacks(void **state)
{
	const char **traced = FILES("secret", "a", "b"), **files = FILES("other", "a", "b");

	assert_true(!holds(1, traced, files) && paths_asked == 3);
	parts.config.system = true;
	assert_true(!holds(2, traced, files) && paths_asked == 1);
}

static void connections_that_differ_alike_have_one_fingerprint(void **state)
{
	const char **traced = FILES("a", "b");

	assert_false(holds(1, traced, FILES("a", "c")));
	uint64_t first = difference;
	assert_true(!holds(2, traced, FILES("a", "c", "unseen")) && difference == first);
	assert_true(!holds(3, traced, FILES("a", "d")) && difference != first);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		parts_test(only_the_same_files_hold),
		parts_test(paths_that_were_one_file_must_still_be),
		parts_test(a_stamp_spares_reading_for_its_own_user_alone),
		parts_test(a_system_daemon_names_no_path_past_a_file_that_the_user_lacks),
		parts_test(connections_that_differ_alike_have_one_fingerprint),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
