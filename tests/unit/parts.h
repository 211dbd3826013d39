/*
 * The parts that a query needs, with no daemon around them: clients are socket pairs, the loop
 * turns only when told to, and no worker is ever free.
 */
#ifndef CUBIND_TESTS_PARTS_H
#define CUBIND_TESTS_PARTS_H

#include "daemon/request/query.h"
#include "daemon/entry/key.h"
#include "daemon/trace/writer.h"
#include "proto/result.h"
#include "tests/unit/unit.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <assert.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
	uv_loop_t loop;
	struct config config;
	struct counters counters;
	struct connections connections;
	struct bundles bundles;
	struct keyring keyring;
	struct memcache memcache;
	struct writeback writeback;
	struct tier tier;
	struct services services;
	struct forkservers forkservers;
	struct scheduler scheduler;
	struct jobs jobs;
	struct queries queries;
} parts;

struct peer {
	int fd;
	struct connection *client;
	uint8_t heard[4096];
	struct span message; /* of the last frame, in `heard` */
};

static inline void parts_dispatch(struct connection *client, const struct field *frame)
{
	if (frame->tag == MSG_COMPILE)
		query_start(&parts.queries, client, frame->value);
	else
		connection_fail(client, FAILURE_INVALID, "there are no commands");
}

static inline void parts_open(const char *dir)
{
	uv_loop_t *loop = &parts.loop;
	struct why why;

	signal(SIGPIPE, SIG_IGN);
	memset(&parts, 0, sizeof(parts));
	must_succeed(uv_loop_init(loop));
	parts.config = (struct config){ .user_jobs = 2, .user_memory = 1 << 30 };
	parts.connections =
		(struct connections){ loop, &parts.config, &parts.counters, parts_dispatch,
				      .all = LIST_INIT(parts.connections.all) };
	parts.memcache = (struct memcache){ loop, &parts.config, .bundles = &parts.bundles,
					    .read_queue = workqueue_new(loop, 1),
					    .keyring = &parts.keyring };
	memcache_init(&parts.memcache);
	parts.writeback =
		(struct writeback){ .memcache = &parts.memcache, .queue = workqueue_new(loop, 1) };
	parts.forkservers.config = parts.scheduler.config = &parts.config;
	list_init(&parts.scheduler.users);
	list_init(&parts.scheduler.ahead);
	list_init(&parts.jobs.all);
	parts.tier.writeback = &parts.writeback;
	parts.services = (struct services){ &parts.tier, &parts.counters, dir,
					    .all = LIST_INIT(parts.services.all) };
	parts.jobs.forkservers = &parts.forkservers;
	parts.queries =
		(struct queries){ &parts.memcache,  &parts.writeback, &parts.tier,
				  &parts.scheduler, &parts.jobs,      workqueue_new(loop, 1),
				  &parts.services };
	must_succeed(store_open(&parts.memcache.store, dir, 1 << 20, &parts.counters, &why));
}

static inline bool parts_are_busy(void)
{
	return workqueue_pending(parts.memcache.read_queue) ||
	       workqueue_pending(parts.writeback.queue) ||
	       workqueue_pending(parts.queries.hash_queue);
}

/* Turns the loop until nothing more can happen without a client. */
static inline void parts_settle(void)
{
	do {
		uv_run(&parts.loop, parts_are_busy() ? UV_RUN_ONCE : UV_RUN_NOWAIT);
		services_advance(&parts.services);
		queries_advance(&parts.queries);
	} while (parts_are_busy());
}

/* Closes every connection, after which nothing may be left charged or queued. */
static inline void parts_drop_clients(void)
{
	size_t cursor = 0;

	connections_close(&parts.connections);
	while (!list_empty(&parts.connections.all) || !services_close(&parts.services) ||
	       parts_are_busy())
		parts_settle();
	assert(!parts.connections.count && !parts.scheduler.queued &&
	       list_empty(&parts.memcache.woken));
	for (struct user *user; (user = table_next(&parts.connections.users, &cursor));)
		assert(user->memory == user->remembered && !user->connections);
	table_deinit(&parts.connections.users, user_free);
}

static inline void parts_close(void)
{
	parts_drop_clients();
	workqueue_close(parts.memcache.read_queue);
	workqueue_close(parts.writeback.queue);
	workqueue_close(parts.queries.hash_queue);
	uv_run(&parts.loop, UV_RUN_DEFAULT);
	memcache_deinit(&parts.memcache);
	writeback_deinit(&parts.writeback);
	store_close(parts.memcache.store);
	must_succeed(uv_loop_close(&parts.loop));
}

static inline void peer_connect(struct peer *peer, uid_t uid)
{
	int ends[2];

	must_succeed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	connection_open(&parts.connections, ends[0],
			user_get(&parts.connections.users, config_principal_for(&parts.config, uid),
				 parts.config.user_memory));
	peer->fd = ends[1];
	peer->client = CONTAINER_OF(parts.connections.all.prev, struct connection, link);
	peer->client->greeted = true;
}

/* The type of the next frame that has come; or 0. */
static inline uint32_t peer_hear(struct peer *peer)
{
	uint32_t header[2];

	if (read(peer->fd, header, sizeof(header)) != sizeof(header))
		return 0;
	assert(header[1] <= sizeof(peer->heard));
	peer->message = span_of(peer->heard,
				header[1] ? (size_t)read(peer->fd, peer->heard, header[1]) : 0);
	return header[0];
}

/* Sends the fields as one frame, and frees them. */
static inline void peer_say(struct peer *peer, enum message_type type, struct buf *fields)
{
	struct buf frame = { 0 };

	field_put(&frame, type, buf_span(fields));
	send(peer->fd, frame.data, frame.len, MSG_NOSIGNAL);
	buf_deinit(&frame);
	buf_deinit(fields);
}

static inline void put_source(struct buf *out, const char *source)
{
	request_encode(&(struct request){ .kind = REQUEST_COMPILE,
					  .compiler = "nvrtc:1:1",
					  .cwd = "/",
					  .source = source },
		       out);
}

static inline void put_compile(struct buf *out, const char *source, uint64_t flags)
{
	field_put_number(out, TAG_FLAGS, flags);
	field_put_text(out, TAG_LIBRARY, "/libnvrtc.so");
	size_t request = field_open(out, TAG_REQUEST);
	put_source(out, source);
	field_close(out, request);
}

/* A file's inode is the first letter of its contents; NULL is no file. */
static inline struct stamp stamp_of(const char *contents)
{
	return (struct stamp){ .kind = contents ? PATH_FILE : PATH_ABSENT,
			       .inode = contents ? (uint8_t)*contents : 0,
			       .size = span_of_text(contents).len };
}

static inline void put_stamp(struct buf *out, const char *contents)
{
	struct stamp stamp = stamp_of(contents);

	field_put(out, TAG_STAMPS, span_of(&stamp, sizeof(stamp)));
}

static inline void put_contents(struct buf *out, struct stamp stamp, const char *contents)
{
	size_t file = field_open(out, TAG_FILE);

	buf_append(out, &stamp, sizeof(stamp));
	buf_append_text(out, contents ? contents : "");
	field_close(out, file);
}

static inline void trace_file(struct trace_writer *writer, const char *path, const char *contents)
{
	struct stamp stamp = stamp_of(contents);
	uint8_t digest[DIGEST_SIZE];

	digest_of(digest, span_of_text(contents), span_of(NULL, 0));
	trace_writer_add(writer, path, &stamp, contents ? digest : NULL);
}

/* Gives the source a variant with that status, which read "v.h" unless `header` is NULL. */
static inline void parts_add_variant(const char *source, const char *header, uint64_t status)
{
	struct buf request = { 0 }, result = { 0 };
	struct trace_writer writer = { 0 };
	struct variant *variant;
	uint8_t key[DIGEST_SIZE];

	put_source(&request, source);
	key_of_request(key, buf_span(&request));
	field_put_number(&result, RESULT_TAG_STATUS, status);
	if (header)
		trace_file(&writer, "v.h", header);
	must_succeed(variant_new(&variant, key, PRINCIPAL_ANYONE, span_of("", 0),
				 trace_writer_trace(&writer, true), buf_span(&result)));
	struct slot *slot = memcache_get(&parts.memcache, key);
	slot_add(slot, variant);
	slot_unref(slot);
	variant_unref(variant);
	trace_writer_deinit(&writer);
	buf_deinit(&request);
	buf_deinit(&result);
}

/* Of the MSG_RESULT that was heard last. */
static inline uint64_t peer_status(const struct peer *peer)
{
	struct span result;

	fields_find(peer->message, TAG_RESULT, &result);
	return fields_number(result, RESULT_TAG_STATUS, 0);
}

static inline int parts_enter(void **state)
{
	int r = scratch_enter(state);

	parts_open(scratch_dir());
	return r;
}

static inline int parts_leave(void **state)
{
	parts_close();
	return scratch_leave(state);
}

#define parts_test(test) cmocka_unit_test_setup_teardown(test, parts_enter, parts_leave)

#endif
