#include "daemon/net/channel.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static int frames, closes;

static bool admit(struct channel *channel, uint32_t type, size_t len)
{
	(void)channel;
	return type == 3 && len == 0;
}

static void count_frame(struct channel *channel, const struct field *frame)
{
	(void)channel, (void)frame;
	frames++;
}

static void count_close(struct channel *channel)
{
	(void)channel;
	closes++;
}

/* The peer may also stay, and only stop reading. */
static void a_failed_write_loses_no_frame_and_ends_the_channel(void **state)
{
	static const struct channel_ops ops = { admit, count_frame, count_close, NULL };
	static const uint32_t frame[] = { 3, 0 };

	(void)state;
	signal(SIGPIPE, SIG_IGN);
	for (int round = 1; round <= 2; round++) {
		struct channel channel;
		uv_loop_t loop;
		int ends[2];

		assert_int_equal(uv_loop_init(&loop), 0);
		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
		channel_open(&channel, &loop, ends[0], &ops);
		assert_int_equal(write(ends[1], frame, sizeof(frame)), sizeof(frame));
		shutdown(ends[1], round == 1 ? SHUT_RDWR : SHUT_RD);
		channel_send(&channel, span_of(frame, sizeof(frame)), NULL);
		uv_run(&loop, UV_RUN_DEFAULT);
		assert_int_equal(frames, round);
		assert_int_equal(closes, round);
		assert_int_equal(uv_loop_close(&loop), 0);
		close(ends[1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_write_loses_no_frame_and_ends_the_channel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
