#include "daemon/net/channel.h"

#include "proto/fdpass.h"
#include "daemon/util/alloc.h"
#include "proto/util/io.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SEND_BUFFER (1 << 20)

struct pending_write {
	uv_write_t request;
	struct blob *head;
	struct blob *body;
};

/* Frames that arrive whole are handled where they land, and an idle channel holds no memory. */
static uint8_t landing[65536];

static void channel_on_closed(uv_handle_t *handle)
{
	struct channel *channel = handle->data;

	buf_deinit(&channel->partial);
	channel->ops->closed(channel);
}

void channel_close(struct channel *channel)
{
	if (channel->closing)
		return;
	channel->closing = true;
	uv_close((uv_handle_t *)&channel->pipe, channel_on_closed);
}

/* libuv's read would drop the descriptor. */
static void introduce(struct channel *channel)
{
	int fd, passed;

	if (uv_fileno((uv_handle_t *)&channel->pipe, &fd) < 0 || fdpass_peek(fd, &passed) <= 0)
		return;
	channel->introduced = true;
	channel->ops->introduced(channel, passed);
	io_close(&passed);
}

static void channel_on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
	struct channel *channel = handle->data;
	struct buf *partial = &channel->partial;
	size_t goal = channel->expected ? channel->expected : FIELD_HEADER_SIZE;

	(void)suggested;
	if (channel->ops->introduced && !channel->introduced)
		introduce(channel);
	if (partial->len)
		*room = uv_buf_init((char *)partial->data + partial->len,
				    (unsigned)(goal - partial->len));
	else
		*room = uv_buf_init((char *)landing, sizeof(landing));
}

/* Handles the whole frames at the start of `bytes`, and returns what is left. */
static struct span take_frames(struct channel *channel, struct span bytes)
{
	uint32_t header[2];

	while (!channel->closing && bytes.len >= sizeof(header)) {
		memcpy(header, bytes.data, sizeof(header));
		if (!channel->expected && !channel->ops->admit(channel, header[0], header[1])) {
			channel_close(channel);
			break;
		}
		size_t size = channel->expected = sizeof(header) + header[1];
		if (bytes.len < size)
			break;
		channel->expected = 0;
		channel->ops->frame(channel,
				    &(struct field){ header[0], span_of(bytes.data + sizeof(header),
									header[1]) });
		bytes = span_of(bytes.data + size, bytes.len - size);
	}
	return bytes;
}

static void channel_on_read(uv_stream_t *stream, ssize_t got, const uv_buf_t *room)
{
	struct channel *channel = stream->data;
	struct buf *partial = &channel->partial;

	(void)room;
	if (got < 0)
		channel_close(channel);
	if (got <= 0)
		return;
	channel->progress_ms = uv_now(stream->loop);

	if (partial->len) {
		partial->len += (size_t)got;
		if (take_frames(channel, buf_span(partial)).len == 0)
			buf_deinit(partial);
	} else {
		struct span left = take_frames(channel, span_of(landing, (size_t)got));
		if (left.len)
			buf_append(partial, left.data, left.len);
	}
	if (channel->expected > partial->len)
		buf_reserve(partial, channel->expected - partial->len);
	if (partial->failed)
		channel_close(channel);
}

void channel_open(struct channel *channel, uv_loop_t *loop, int fd, const struct channel_ops *ops)
{
	*channel = (struct channel){ .ops = ops, .progress_ms = uv_now(loop) };
	must_succeed(uv_pipe_init(loop, &channel->pipe, 0));
	channel->pipe.data = channel;
	if (uv_pipe_open(&channel->pipe, fd) < 0) {
		close(fd);
		channel_close(channel);
	} else if (uv_read_start((uv_stream_t *)&channel->pipe, channel_on_alloc,
				 channel_on_read)) {
		channel_close(channel);
	}
}

static void channel_on_written(uv_write_t *request, int status)
{
	struct pending_write *write = CONTAINER_OF(request, struct pending_write, request);
	struct channel *channel = request->data;
	int fd;

	/* A peer that has gone may have said why. That is still read, and then the end. */
	if (status < 0 &&
	    (status != UV_EPIPE || uv_fileno((uv_handle_t *)&channel->pipe, &fd) < 0 ||
	     shutdown(fd, SHUT_RD) < 0))
		channel_close(channel);
	blob_unref(write->head);
	blob_unref(write->body);
	free(write);
}

static uv_buf_t part_after(struct span bytes, size_t skip)
{
	if (skip >= bytes.len)
		return uv_buf_init("", 0);
	return uv_buf_init((char *)bytes.data + skip, (unsigned)(bytes.len - skip));
}

void channel_send(struct channel *channel, struct span head, struct blob *body)
{
	uv_stream_t *stream = (uv_stream_t *)&channel->pipe;
	uv_buf_t parts[2] = { part_after(head, 0), part_after(blob_span(body), 0) };
	unsigned count = body ? 2 : 1;

	if (channel->closing)
		return;
	int sent = uv_try_write(stream, parts, count);
	size_t done = sent > 0 ? (size_t)sent : 0;
	if (done == parts[0].len + parts[1].len)
		return;

	/* As much as the kernel allows, so that a large result takes fewer turns. */
	uv_send_buffer_size((uv_handle_t *)stream, &(int){ SEND_BUFFER });
	struct pending_write *write = must(calloc(1, sizeof(*write)));
	write->request.data = channel;
	write->head = blob_new(head);
	write->body = blob_ref(body);
	parts[0] = part_after(blob_span(write->head), done);
	parts[1] = part_after(blob_span(body), done > head.len ? done - head.len : 0);
	channel->progress_ms = uv_now(stream->loop);
	if (!write->head || uv_write(&write->request, stream, parts, count, channel_on_written) < 0)
		channel_on_written(&write->request, UV_ENOMEM);
}

bool channel_pass(struct channel *channel, struct span frame, int passed)
{
	int fd;

	if (channel->closing || channel_unsent(channel) ||
	    uv_fileno((uv_handle_t *)&channel->pipe, &fd) < 0)
		return false;
	ssize_t sent = fdpass_send(fd, frame, passed);
	if (sent > 0 && (size_t)sent < frame.len)
		channel_send(channel, span_of(frame.data + sent, frame.len - (size_t)sent), NULL);
	return sent > 0;
}

void channel_send_buf(struct channel *channel, struct buf *frames)
{
	if (frames->failed)
		channel_close(channel);
	channel_send(channel, buf_span(frames), NULL);
	buf_deinit(frames);
}

size_t channel_unsent(const struct channel *channel)
{
	return uv_stream_get_write_queue_size((const uv_stream_t *)&channel->pipe);
}

uint64_t channel_stalled_ms(struct channel *channel)
{
	uint64_t now = uv_now(channel->pipe.loop);
	size_t unsent = channel_unsent(channel);

	if (unsent != channel->unsent)
		channel->progress_ms = now;
	channel->unsent = unsent;
	return unsent || channel->partial.len ? now - channel->progress_ms : 0;
}

struct blob *channel_keep(struct channel *channel, struct span bytes)
{
	return blob_adopt(&channel->partial, bytes);
}
