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

#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
	uv_loop_t loop;
	struct config config;
	struct counters counters;
	struct clients clients;
	struct mounts mounts;
	struct index index;
	struct keeper keeper;
	struct tier tier;
	struct templates templates;
	struct scheduler scheduler;
	struct jobs jobs;
	struct queries queries;
} parts;

struct peer {
	int fd;
	struct client *client;
	uint8_t heard[4096];
	struct span message; /* of the last frame, in `heard` */
};

static inline void parts_dispatch(struct client *client, const struct field *frame)
{
	if (frame->tag == MSG_COMPILE)
		query_start(&parts.queries, client, frame->value);
	else
		client_fail(client, FAILURE_INVALID, "there are no commands");
}

static inline void parts_open(const char *dir)
{
	uv_loop_t *loop = &parts.loop;
	struct why why;

	memset(&parts, 0, sizeof(parts));
	must_succeed(uv_loop_init(loop));
	parts.config = (struct config){ .user_jobs = 2, .user_memory = 1 << 30 };
	parts.clients = (struct clients){ loop, &parts.config, &parts.counters, parts_dispatch,
					  .all = LIST_INIT(parts.clients.all) };
	parts.index = (struct index){ loop, &parts.config, .mounts = &parts.mounts,
				      .read_lane = lane_new(loop, 1) };
	index_init(&parts.index);
	parts.keeper = (struct keeper){ .index = &parts.index, .lane = lane_new(loop, 1) };
	parts.templates.config = parts.scheduler.config = &parts.config;
	list_init(&parts.scheduler.users);
	parts.jobs.templates = &parts.templates;
	parts.queries = (struct queries){ &parts.index,	    &parts.keeper, &parts.tier,
					  &parts.scheduler, &parts.jobs,   lane_new(loop, 1) };
	must_succeed(store_open(&parts.index.store, dir, 1 << 20, &parts.counters, &why));
}

static inline bool parts_are_busy(void)
{
	return lane_pending(parts.index.read_lane) || lane_pending(parts.keeper.lane) ||
	       lane_pending(parts.queries.hash_lane);
}

/* Turns the loop until nothing more can happen without a client. */
static inline void parts_settle(void)
{
	do {
		uv_run(&parts.loop, parts_are_busy() ? UV_RUN_ONCE : UV_RUN_NOWAIT);
		queries_advance(&parts.queries);
	} while (parts_are_busy());
}

/* Closes every connection, after which nothing may be left charged or queued. */
static inline void parts_drop_clients(void)
{
	size_t cursor = 0;

	clients_close(&parts.clients);
	while (!list_empty(&parts.clients.all) || parts_are_busy())
		parts_settle();
	assert(!parts.clients.count && !parts.scheduler.queued && list_empty(&parts.index.woken));
	for (struct user *user; (user = table_next(&parts.clients.users, &cursor));)
		assert(user->memory == user->remembered && !user->connections);
	table_deinit(&parts.clients.users, user_free);
}

static inline void parts_close(void)
{
	parts_drop_clients();
	lane_close(parts.index.read_lane);
	lane_close(parts.keeper.lane);
	lane_close(parts.queries.hash_lane);
	uv_run(&parts.loop, UV_RUN_DEFAULT);
	index_deinit(&parts.index);
	keeper_deinit(&parts.keeper);
	store_close(parts.index.store);
	must_succeed(uv_loop_close(&parts.loop));
}

static inline void peer_connect(struct peer *peer, uid_t uid)
{
	int ends[2];

	must_succeed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	client_open(&parts.clients, ends[0],
		    user_get(&parts.clients.users, uid, parts.config.user_memory));
	peer->fd = ends[1];
	peer->client = CONTAINER_OF(parts.clients.all.prev, struct client, link);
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

static inline void trace_file(struct tracer *tracer, const char *path, const char *contents)
{
	struct stamp stamp = stamp_of(contents);
	uint8_t digest[DIGEST_SIZE];

	digest_of(digest, span_of_text(contents), span_of(NULL, 0));
	tracer_add(tracer, path, &stamp, contents ? digest : NULL);
}

/* Gives the source a variant with that status, which read "v.h" unless `header` is NULL. */
static inline void parts_add_variant(const char *source, const char *header, uint64_t status)
{
	struct buf request = { 0 }, result = { 0 };
	struct tracer tracer = { 0 };
	struct variant *variant;
	uint8_t key[DIGEST_SIZE];

	put_source(&request, source);
	key_of_request(key, buf_span(&request));
	field_put_number(&result, RESULT_TAG_STATUS, status);
	if (header)
		trace_file(&tracer, "v.h", header);
	must_succeed(variant_new(&variant, key, span_of("", 0), tracer_trace(&tracer, true),
				 buf_span(&result)));
	struct slot *slot = index_get(&parts.index, key);
	slot_add(slot, variant);
	slot_unref(slot);
	variant_unref(variant);
	tracer_deinit(&tracer);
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
