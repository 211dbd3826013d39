/* Frames over a blocking socket, for clients and workers. The daemon has its own, on libuv. */
#ifndef CUBIND_PROTO_STREAM_H
#define CUBIND_PROTO_STREAM_H

#include "proto/field.h"

struct stream {
	int fd;
	int timeout_ms; /* the longest silence to bear; 0 for no limit */
	struct buf in;
	size_t consumed; /* how much of `in` earlier frames took */
	bool has_passed;
	int passed; /* the latest descriptor that came with them */
};

int stream_set_timeout(struct stream *stream, int timeout_ms);
/* Closes the socket. */
void stream_deinit(struct stream *stream);

/* Returns 0, -ETIMEDOUT or -errno. Never raises SIGPIPE. */
int stream_send(struct stream *stream, const struct buf *frames);
/* Sends a client's MSG_HELLO on a new connection. Returns as stream_send does. */
int stream_send_hello(struct stream *stream);

/*
 * Waits for a frame, whose bytes are valid until the next call. Returns 0, -ETIMEDOUT,
 * -ECONNRESET at the end of the stream, -EMSGSIZE or -errno.
 */
int stream_receive(struct stream *stream, struct field *frame);

/* Hands over the memory that holds the last frame, sparing a copy. Nothing may follow the frame. */
struct buf stream_take(struct stream *stream);

/* Hands over the descriptor that came with the last frame. -1 if none did. */
int stream_take_passed(struct stream *stream);

#endif
