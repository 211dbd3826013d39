#include "proto/stream.h"

#include "proto/limits.h"
#include "proto/fdpass.h"
#include "proto/message.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define READ_AHEAD 16384

int stream_set_timeout(struct stream *stream, int timeout_ms)
{
	struct timeval limit = { timeout_ms / 1000, (long)(timeout_ms % 1000) * 1000 };

	stream->timeout_ms = timeout_ms;
	if (setsockopt(stream->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
	    setsockopt(stream->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return -errno;
	return 0;
}

int stream_take_passed(struct stream *stream)
{
	int passed = stream->has_passed ? stream->passed : -1;

	stream->has_passed = false;
	return passed;
}

void stream_deinit(struct stream *stream)
{
	if (stream->has_passed)
		close(stream->passed);
	if (stream->fd >= 0)
		close(stream->fd);
	buf_deinit(&stream->in);
	*stream = (struct stream){ .fd = -1 };
}

/*
 * Decides what a failed send or recv means. A signal restarts the socket's own time-out, so under
 * a profiler's timer that one would never end: from the first signal on, wait against a deadline.
 */
static int await_retry(const struct stream *stream, short events)
{
	if (errno != EINTR)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;
	if (stream->timeout_ms == 0)
		return 0;

	uint64_t deadline = monotonic_us() + (uint64_t)stream->timeout_ms * 1000;
	struct pollfd wanted = { .fd = stream->fd, .events = events };
	for (;;) {
		uint64_t now = monotonic_us();
		int left = now < deadline ? (int)((deadline - now) / 1000) + 1 : 0;
		int ready = poll(&wanted, 1, left);
		if (ready >= 0)
			return ready ? 0 : -ETIMEDOUT;
		if (errno != EINTR)
			return -errno;
	}
}

int stream_send(struct stream *stream, const struct buf *frames)
{
	if (frames->failed)
		return -ENOMEM;
	for (size_t done = 0; done < frames->len;) {
		ssize_t sent =
			send(stream->fd, frames->data + done, frames->len - done, MSG_NOSIGNAL);
		if (sent >= 0) {
			done += (size_t)sent;
			continue;
		}
		int r = await_retry(stream, POLLOUT);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The PID namespace is attached, as a system daemon tells containers apart by it. */
int stream_send_hello(struct stream *stream)
{
	SCOPED_FD namespace_fd = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	SCOPED(buf) hello = { 0 };

	size_t frame = field_open(&hello, MSG_HELLO);
	field_put_number(&hello, TAG_VERSION, PROTOCOL_VERSION);
	field_close(&hello, frame);
	/* A new socket has room for so few bytes, so they are never sent in part. */
	if (!hello.failed && fdpass_send(stream->fd, buf_span(&hello), namespace_fd) > 0)
		return 0;
	return stream_send(stream, &hello);
}

/* Reads into the room that `in` has. */
static ssize_t receive(struct stream *stream)
{
	struct buf *in = &stream->in;
	int passed;
	ssize_t got = fdpass_receive(stream->fd, in->data + in->len, in->cap - in->len, &passed);

	if (passed >= 0) {
		if (stream->has_passed)
			close(stream->passed);
		stream->passed = passed;
		stream->has_passed = true;
	}
	if (got > 0)
		in->len += (size_t)got;
	return got;
}

static int fill(struct stream *stream, size_t wanted)
{
	struct buf *in = &stream->in;

	while (in->len < wanted) {
		if (!buf_reserve(in, in->cap ? wanted - in->len : READ_AHEAD))
			return -ENOMEM;
		ssize_t got = receive(stream);
		if (got > 0)
			continue;
		int r = got == 0 ? -ECONNRESET : await_retry(stream, POLLIN);
		if (r < 0)
			return r;
	}
	return 0;
}

int stream_receive(struct stream *stream, struct field *frame)
{
	struct buf *in = &stream->in;
	uint32_t header[2];

	if (stream->consumed) {
		in->len -= stream->consumed;
		memmove(in->data, in->data + stream->consumed, in->len);
		stream->consumed = 0;
	}
	int r = fill(stream, sizeof(header));
	if (r < 0)
		return r;
	memcpy(header, in->data, sizeof(header));
	if (header[1] > LIMIT_FRAME)
		return -EMSGSIZE;
	r = fill(stream, sizeof(header) + header[1]);
	if (r < 0)
		return r;
	stream->consumed = sizeof(header) + header[1];
	*frame = (struct field){ header[0], span_of(in->data + sizeof(header), header[1]) };
	return 0;
}

struct buf stream_take(struct stream *stream)
{
	struct buf taken = stream->in;

	stream->in = (struct buf){ 0 };
	stream->consumed = 0;
	return taken;
}
