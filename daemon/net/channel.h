/*
 * Frames over a socket on the loop, to a client or a worker.
 *
 * Closing is never immediate: whatever goes wrong, the owner hears of it through `closed`, from
 * the loop, and until then may go on sending to no effect. So no call here frees anything.
 */
#ifndef CUBIND_DAEMON_NET_CHANNEL_H
#define CUBIND_DAEMON_NET_CHANNEL_H

#include "daemon/util/blob.h"
#include "proto/field.h"

#include <uv.h>

struct channel;

struct channel_ops {
	/* Asked before a frame's bytes are kept. False closes the channel. */
	bool (*admit)(struct channel *channel, uint32_t type, size_t len);
	/* The frame is valid during the call. */
	void (*frame)(struct channel *channel, const struct field *frame);
	void (*closed)(struct channel *channel);
	/* If set, it is called before the first byte is read, with the descriptor that came with
	 * that byte or with -1. It borrows the descriptor. */
	void (*introduced)(struct channel *channel, int passed);
};

struct channel {
	uv_pipe_t pipe;
	const struct channel_ops *ops;
	struct buf partial; /* the start of a frame */
	size_t expected; /* that frame's whole size, once it has been admitted; or 0 */
	size_t unsent; /* as of progress_ms */
	uint64_t progress_ms;
	bool introduced;
	bool closing;
};

/* Takes over the descriptor. */
void channel_open(struct channel *channel, uv_loop_t *loop, int fd, const struct channel_ops *ops);
void channel_close(struct channel *channel);

/* Sends `head` and then `body`, which may be NULL. Copies what of `head` must wait. */
void channel_send(struct channel *channel, struct span head, struct blob *body);
/* Sends a frame with a descriptor, unless that is -1. False if nothing could be sent at once. */
bool channel_pass(struct channel *channel, struct span frame, int passed);
/* Sends the frames and frees them. */
void channel_send_buf(struct channel *channel, struct buf *frames);

/* While a frame is handled: keeps its bytes, with no copy if it came in pieces. */
struct blob *channel_keep(struct channel *channel, struct span bytes);

size_t channel_unsent(const struct channel *channel);
/* For how long a half-sent or half-received frame has not moved; 0 if there is none. */
uint64_t channel_stalled_ms(struct channel *channel);

#endif
