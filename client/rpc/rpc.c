#include "client/rpc/rpc.h"

#include "client/rpc/file_server.h"
#include "client/rpc/connection.h"
#include "client/rpc/spawn.h"
#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define TRIES 4
#define UNLISTED_US 60000000

void rpc_reply_deinit(struct rpc_reply *served)
{
	buf_deinit(&served->storage);
	arena_deinit(&served->arena);
	*served = (struct rpc_reply){ 0 };
}

static int read_failure(struct span message, struct why *why)
{
	uint64_t failure = fields_number(message, TAG_FAILURE, 0);
	const char *text = fields_text(message, TAG_MESSAGE);

	if (failure == 0 || failure > INT_MAX || !text)
		return -EBADMSG;
	return why_set(why, (int)failure, "%s", text);
}

static bool went_away(int r)
{
	return r == -ECONNRESET || r == -EPIPE;
}

/* A daemon that refuses a frame by its header says why and closes, while we are still writing. */
static int send_or_hear_refusal(struct rpc_connection *connection, struct why *why)
{
	int r = rpc_connection_send(connection);
	struct field frame;

	while (went_away(r) && stream_receive(&connection->stream, &frame) == 0) {
		connection->closed_by_daemon = frame.tag == MSG_FAILURE;
		if (connection->closed_by_daemon)
			return read_failure(frame.value, why);
	}
	return r;
}

/* A daemon that has gone shows when the result is sent. */
void rpc_maker_beat(struct rpc_maker *maker)
{
	static const uint32_t heartbeat[2] = { MSG_HEARTBEAT, 0 };

	send(maker->connection->stream.fd, heartbeat, sizeof(heartbeat),
	     MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int answer(struct rpc_connection *connection, const struct rpc_request *rpc,
		  const struct field *question)
{
	struct rpc_maker *maker = rpc->maker;

	if (question->tag == MSG_STAT)
		return file_server_stat(rpc->files, question->value, &connection->out);
	if (question->tag == MSG_READ)
		return file_server_read(rpc->files, question->value, &connection->out);
	if (question->tag != MSG_LEASE || !maker)
		return -EBADMSG;
	maker->connection = connection;
	if (!maker->called)
		maker->make(maker, &maker->made);
	maker->called = true;
	/* It may be hundreds of megabytes, so it is sent from where it lies. */
	if (maker->made.failed)
		buf_deinit(&maker->made);
	uint32_t header[2] = { MSG_MADE, (uint32_t)maker->made.len };
	int r = stream_send(&connection->stream,
			    &(struct buf){ (uint8_t *)header, sizeof(header), 0, false });
	if (r == 0)
		r = stream_send(&connection->stream, &maker->made);
	return went_away(r) ? 0 : r;
}

/* Sends what is in connection->out, and answers questions until the `last` frame or a failure. */
static int converse(struct rpc_connection *connection, const struct rpc_request *rpc,
		    enum message_type last, struct span *message, struct why *why)
{
	struct field frame;
	int r = send_or_hear_refusal(connection, why);

	while (r == 0 && (r = stream_receive(&connection->stream, &frame)) == 0) {
		if (frame.tag == last) {
			*message = frame.value;
			return 0;
		}
		if (frame.tag == MSG_FAILURE)
			return read_failure(frame.value, why);
		if (rpc->cancel && atomic_load(rpc->cancel))
			return -ECANCELED;
		if (frame.tag == MSG_HEARTBEAT)
			continue;
		r = rpc->files ? answer(connection, rpc, &frame) : -EBADMSG;
		if (r == 0)
			r = send_or_hear_refusal(connection, why);
	}
	return r;
}

static int take_result(struct rpc_connection *connection, struct span message,
		       const struct rpc_maker *maker, struct rpc_reply *served)
{
	struct span encoded;

	served->origin = (enum origin)fields_number(message, TAG_ORIGIN, ORIGIN_CACHE);
	served->ahead = (enum ahead)fields_number(message, TAG_AHEAD, AHEAD_NONE);
	fields_find(message, TAG_TRACE, &served->trace);
	fields_find(message, TAG_ENTRY, &served->entry);
	served->name = fields_text(message, TAG_NAME);
	if (!fields_find(message, TAG_RESULT, &encoded))
		return -EBADMSG;
	if (!encoded.len && maker) {
		if (!fields_find(buf_span(&maker->made), TAG_RESULT, &encoded))
			return -EBADMSG;
	} else if ((uintptr_t)encoded.data % RESULT_ALIGN) {
		encoded.data = (const uint8_t *)arena_copy(&served->arena, encoded);
	}
	int r = encoded.data ? result_decode(&served->result, encoded) : -ENOMEM;
	if (r == 0)
		served->storage = stream_take(&connection->stream);
	return r;
}

static int finish(struct rpc_connection *connection, int r, struct why *why)
{
	rpc_connection_release(connection, r < 0 ? r : connection->closed_by_daemon ? -EPIPE : 0);
	if (r == -ETIMEDOUT)
		return why_set(why, r, "the daemon has stopped answering");
	return r < 0 ? why_set(why, r, "lost the daemon: %s", strerror(-r)) : r;
}

void rpc_put_service(struct buf *out)
{
	const struct run *run = run_current();

	if (!run || !run->works_ahead)
		return;
	field_put_text(out, TAG_SERVICE, run->service);
	field_put_number(out, TAG_STARTED, (uint64_t)run->started_us);
}

void rpc_start_ahead(void)
{
	if (run_take_start() && (rpc_start_may_pay(run_current()->service) || rpc_socket_exists()))
		spawn_ahead();
}

static int send_compile(struct rpc_connection *connection, const struct rpc_request *rpc,
			struct rpc_reply *served, struct why *why)
{
	struct buf *out = &connection->out;
	struct span message = { 0 };

	size_t frame = field_open(out, MSG_COMPILE);
	field_put_number(out, TAG_FLAGS,
			 rpc->flags | (rpc->maker && rpc->maker->called ? COMPILE_ALONE : 0));
	field_put_text(out, TAG_LIBRARY, rpc->library);
	rpc_put_service(out);
	size_t request = field_open(out, TAG_REQUEST);
	request_encode(rpc->canonical, out);
	field_close(out, request);
	for (size_t i = 1; rpc->paths && i < rpc->paths->root_count; i++)
		field_put_terminated(out, TAG_ROOT, rpc->paths->roots[i]);
	field_close(out, frame);

	int r = converse(connection, rpc, MSG_RESULT, &message, why);
	return r == 0 ? take_result(connection, message, rpc->maker, served) : r;
}

/* These are the compiler builds that the system daemon refused in the last minute. */
static struct unlisted {
	char compiler[COMPILER_ID_SIZE];
	uint64_t until_us;
} unlisted[4];

static bool is_unlisted(const char *compiler)
{
	bool found = false;

	process_lock();
	for (size_t i = 0; i < COUNT_OF(unlisted) && unlisted[i].until_us; i++)
		found |= !strcmp(unlisted[i].compiler, compiler) &&
			 monotonic_us() < unlisted[i].until_us;
	process_unlock();
	return found;
}

static void note_unlisted(const char *compiler)
{
	process_lock();
	memmove(unlisted + 1, unlisted, sizeof(unlisted) - sizeof(*unlisted));
	snprintf(unlisted->compiler, sizeof(unlisted->compiler), "%s", compiler);
	unlisted->until_us = monotonic_us() + UNLISTED_US;
	process_unlock();
}

int rpc_compile(const struct rpc_request *rpc, struct rpc_reply *served, struct why *why)
{
	const char *compiler = rpc->canonical->compiler;
	unsigned connect_flags = is_unlisted(compiler) ? CONNECT_OWN : 0;
	int r = 0;

	rpc_start_ahead();
	for (int tries = 0; tries < TRIES; tries++) {
		struct rpc_connection *connection;
		r = rpc_connection_acquire(&connection, connect_flags, why);
		unsigned traits = r == 0 ? connection->traits : 0;
		if (r == 0)
			r = finish(connection, send_compile(connection, rpc, served, why), why);
		if (r == FAILURE_TOOLKIT && (traits & DAEMON_IS_SYSTEM) && !connect_flags) {
			connect_flags = CONNECT_OWN;
			if (traits & DAEMON_HAS_ONLY_OWN)
				note_unlisted(compiler);
		} else if (!went_away(r)) {
			break;
		}
	}
	return r;
}

static int command_once(const struct command *command, struct buf *storage, struct span *reply,
			struct why *why)
{
	struct rpc_connection *connection;
	int r = rpc_connection_acquire(&connection, command->connect_flags, why);

	if (r < 0)
		return r;
	struct buf *out = &connection->out;
	size_t frame = field_open(out, MSG_COMMAND);
	field_put_text(out, TAG_NAME, command->name);
	for (size_t i = 0; i < command->argument_count; i++)
		field_put_text(out, TAG_ARGUMENT, command->arguments[i]);
	field_put(out, TAG_DATA, command->data);
	field_close(out, frame);

	r = converse(connection, &(struct rpc_request){ .files = command->files }, MSG_REPLY, reply,
		     why);
	if (r == 0) {
		buf_deinit(storage);
		*storage = stream_take(&connection->stream);
	}
	return finish(connection, r, why);
}

int rpc_command(const struct command *command, struct buf *storage, struct span *reply,
		struct why *why)
{
	int r = command_once(command, storage, reply, why);

	return went_away(r) ? command_once(command, storage, reply, why) : r;
}

void rpc_report_bypass(enum bypass reason)
{
	struct rpc_connection *connection;
	struct why ignored;
	int r = -EPIPE;

	for (int tries = 0; tries < 2 && went_away(r); tries++) {
		if (rpc_connection_acquire(&connection, CONNECT_NO_START, &ignored) < 0)
			return;
		size_t frame = field_open(&connection->out, MSG_BYPASSED);
		field_put_number(&connection->out, TAG_REASON, reason);
		field_close(&connection->out, frame);
		r = rpc_connection_send(connection);
		rpc_connection_release(connection, r);
	}
}

void rpc_save_manifests(void)
{
	struct command command = { .name = "save-manifests", .connect_flags = CONNECT_NO_START };
	SCOPED(buf) storage = { 0 };
	struct span reply;
	struct why ignored;

	rpc_command(&command, &storage, &reply, &ignored);
}
