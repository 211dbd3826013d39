#include "client/rpc/connection.h"

#include "client/util/process.h"
#include "proto/limits.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IDLE_MAX 16
/* A rest is ten times as long as the failure took, so waiting costs a job a tenth at most. */
#define REST_FACTOR 10
#define CHEAP_FAILURE_US 100000
#define YIELD_WAIT_US 5000000

static atomic_bool yielded;

/* All under process_lock. */
static struct list connections = LIST_INIT(connections);
static struct {
	struct buf route;
	uint64_t until_us;
	int status;
	struct why why;
} rest;

static bool still_ours(const struct rpc_connection *connection)
{
	struct stat st;

	return fstat(connection->stream.fd, &st) == 0 && S_ISSOCK(st.st_mode) &&
	       st.st_ino == connection->inode;
}

static void connection_free(struct rpc_connection *connection)
{
	if (!still_ours(connection))
		connection->stream.fd = -1;
	stream_deinit(&connection->stream);
	buf_deinit(&connection->out);
	buf_deinit(&connection->route);
	free(connection);
}

/* A busy connection's buffers may be half resized by a thread that did not come along. */
static void forget_all_in_child(void)
{
	for (struct list *link; (link = list_pop(&connections));) {
		struct rpc_connection *connection = CONTAINER_OF(link, struct rpc_connection, link);
		if (!connection->busy)
			connection_free(connection);
		else if (still_ours(connection))
			close(connection->stream.fd);
	}
}

static void describe_route(struct buf *route, unsigned flags)
{
	static const char *const names[] = { "CUBIND_SOCKET", "CUBIND_DIR", "HOME",
					     "XDG_CACHE_HOME", "XDG_RUNTIME_DIR" };
	uint32_t who[2] = { geteuid(), flags & CONNECT_OWN };

	buf_append(route, who, sizeof(who));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const char *value = process_variable(names[i]);
		buf_append(route, value ? value : "", span_of_text(value).len + 1);
	}
}

static void start_rest(const struct buf *route, uint64_t cost_us, int status, const char *text)
{
	process_lock();
	buf_deinit(&rest.route);
	buf_append(&rest.route, route->data, route->len);
	rest.until_us = monotonic_us() + REST_FACTOR * cost_us;
	rest.status = why_set(&rest.why, status, "%s", text);
	process_unlock();
}

/* Returns 0 with *out set or NULL, or the status of a daemon that is resting. */
static int take_idle(struct rpc_connection **out, const struct buf *route, struct why *why)
{
	int r = 0;

	*out = NULL;
	process_lock();
	if (span_equal(buf_span(route), buf_span(&rest.route)) && monotonic_us() < rest.until_us) {
		*why = rest.why;
		r = rest.status;
	}
	for (struct list *link = connections.prev; r == 0 && link != &connections;
	     link = link->prev) {
		struct rpc_connection *each = CONTAINER_OF(link, struct rpc_connection, link);
		if (!each->busy && span_equal(buf_span(route), buf_span(&each->route))) {
			each->busy = true;
			*out = each;
			break;
		}
	}
	process_unlock();
	return r;
}

/* Takes over `route` on success. */
static int open_new(struct rpc_connection **out, struct buf *route, unsigned flags, struct why *why)
{
	static struct fork_reset reset = { .run = forget_all_in_child };
	struct rpc_connection *connection = calloc(1, sizeof(*connection));
	uint64_t started = monotonic_us();
	struct stat st = { 0 };

	if (!connection)
		return why_set(why, -ENOMEM, "out of memory");
	int r = rpc_connect(&connection->stream, flags, &connection->traits, why);
	if (r < 0) {
		uint64_t cost = monotonic_us() - started;
		bool passing = r == -ECONNRESET || r == -ENOMEM || r == -EMFILE || r == -ENFILE;
		if (!passing && cost > CHEAP_FAILURE_US && !(flags & CONNECT_NO_START))
			start_rest(route, cost, r, why->text);
		free(connection);
		return r;
	}
	fstat(connection->stream.fd, &st);
	connection->inode = st.st_ino;
	connection->busy = true;
	connection->route = *route;
	*route = (struct buf){ 0 };
	list_init(&connection->link);

	process_lock();
	process_on_fork(&reset);
	list_append(&connections, &connection->link);
	process_unlock();
	*out = connection;
	return 0;
}

int rpc_connection_acquire(struct rpc_connection **out, unsigned flags, struct why *why)
{
	SCOPED(buf) route = { 0 };

	*out = NULL;
	describe_route(&route, flags);
	int r = route.failed ? why_set(why, -ENOMEM, "out of memory") : take_idle(out, &route, why);
	if (*out && !still_ours(*out)) {
		rpc_connection_release(*out, -EBADF);
		*out = NULL;
	}
	if (r == 0 && !*out && atomic_load(&yielded) && process_short_of_fds())
		r = why_set(why, -EMFILE, "the process is nearly out of file descriptors");
	if (r == 0 && !*out)
		r = open_new(out, &route, flags, why);
	return r;
}

/* Returns whether any connection is left. */
static bool close_idle_beyond(size_t kept)
{
	struct list closing = LIST_INIT(closing);
	size_t idle = 0;

	process_lock();
	list_for_each (link, &connections)
		if (!CONTAINER_OF(link, struct rpc_connection, link)->busy && ++idle > kept)
			list_append(&closing, link);
	bool left = !list_empty(&connections);
	process_unlock();
	for (struct list *link; (link = list_pop(&closing));)
		connection_free(CONTAINER_OF(link, struct rpc_connection, link));
	return left;
}

bool rpc_connections_yield(void)
{
	uint64_t deadline = monotonic_us() + YIELD_WAIT_US;

	if (!process_short_of_fds())
		return false;
	atomic_store(&yielded, true);
	while (close_idle_beyond(0) && process_short_of_fds() && monotonic_us() < deadline)
		usleep(1000);
	return true;
}

void rpc_connection_release(struct rpc_connection *connection, int status)
{
	if (status == -ETIMEDOUT)
		start_rest(&connection->route, (uint64_t)connection->stream.timeout_ms * 1000,
			   status, "the daemon has stopped answering");
	if (connection->out.cap > MIB || connection->out.failed)
		buf_deinit(&connection->out);
	connection->out.len = 0;

	process_lock();
	connection->busy = false;
	if (status < 0)
		list_remove(&connection->link);
	process_unlock();
	if (status < 0)
		connection_free(connection);
	/* What broke one connection has most likely broken the idle ones too. */
	close_idle_beyond(status < 0 ? 0 : IDLE_MAX);
}

int rpc_connection_send(struct rpc_connection *connection)
{
	int r = stream_send(&connection->stream, &connection->out);

	connection->out.len = 0;
	return r;
}
