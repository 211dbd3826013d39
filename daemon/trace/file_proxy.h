/*
 * Passes a worker's questions to a client and the answers back, and keeps the trace.
 *
 * The first path of a question is one that the compiler is waiting for, and is traced at once. The
 * rest are the worker's guesses at what it will want next. Such an answer is traced when the worker
 * says that it is using it, which it does before the compiler sees it: so a header that subverts
 * the compiler is in the trace by then.
 */
#ifndef CUBIND_DAEMON_TRACE_FILE_PROXY_H
#define CUBIND_DAEMON_TRACE_FILE_PROXY_H

#include "daemon/net/connection.h"
#include "daemon/trace/writer.h"
#include "proto/util/arena.h"

/* All zero is ready. */
struct file_proxy {
	struct trace_writer writer;
	struct blob *question; /* the paths that the client has been asked about; or NULL */
	struct table guesses; /* by path */
	size_t guessed_bytes;
	size_t bytes_traced; /* of the contents that the compiler was given */
	struct trace_writer unused; /* files that the worker held at a pause, and had not used */
	struct arena arena;
};

void file_proxy_deinit(struct file_proxy *proxy);

/* Whether the worker may send such a frame now. */
bool file_proxy_admits(const struct file_proxy *proxy, uint32_t type, size_t len);

/* The worker has paused, and has forgotten its guesses. Returns false past the limits. */
bool file_proxy_pause(struct file_proxy *proxy);

/*
 * These return 0; -EBADMSG if the message is malformed; or the enum failure that ends the job:
 * FAILURE_UNCACHEABLE, FAILURE_LIMIT or FAILURE_BUSY.
 */
int file_proxy_question(struct file_proxy *proxy, const struct field *question,
			struct connection *client);
int file_proxy_answer(struct file_proxy *proxy, const struct field *answer,
		      struct connection *client, struct channel *worker);
int file_proxy_used(struct file_proxy *proxy, struct span paths);

#endif
