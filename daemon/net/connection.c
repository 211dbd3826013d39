#include "daemon/net/connection.h"

#include <assert.h>
#include "proto/limits.h"
#include "proto/util/units.h"
#include "daemon/util/alloc.h"

#include <stdlib.h>

#define SMALL_FRAME 4096
#define GREETING_MS 10000
#define STALL_MS 30000
#define ANSWER_MS 60000

static void charge(struct connection *client, size_t *charged, size_t bytes)
{
	client->user->memory += bytes - *charged;
	*charged = bytes;
}

static size_t longest_frame(const struct connection *client, uint32_t type)
{
	if (!client->greeted)
		return type == MSG_HELLO ? SMALL_FRAME : 0;
	if (type == MSG_STAMPS || type == MSG_CONTENTS)
		return client->stale_answers || type == client->awaited ? LIMIT_HEADER + 2 * MIB
									: 0;
	if (client->leased)
		return type == MSG_MADE ? LIMIT_FRAME : type == MSG_HEARTBEAT ? SMALL_FRAME : 0;
	if (client->pending || channel_unsent(&client->channel))
		return 0;
	if (type == MSG_BYPASSED)
		return SMALL_FRAME;
	return type == MSG_COMPILE || type == MSG_COMMAND ? LIMIT_FRAME : 0;
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	struct connection *client = CONTAINER_OF(channel, struct connection, channel);
	struct connections *owner = client->owner;
	size_t longest = longest_frame(client, type);
	struct why why;

	charge(client, &client->outgoing, channel_unsent(channel));
	if (longest == 0) {
		connection_fail(client, FAILURE_INVALID, "that message is not expected now");
	} else if (len > longest) {
		connection_fail(client, FAILURE_LIMIT, "the message is over the limit on size");
	} else if (len > SMALL_FRAME && client->user->memory + len > owner->config->user_memory) {
		why_set(&why, 0, "this user's requests hold over %s of memory (--user-memory)",
			format_size(owner->config->user_memory).text);
		connection_fail(client, FAILURE_BUSY, why.text);
	} else {
		charge(client, &client->incoming, len);
		return true;
	}
	owner->counters->values[COUNT_REFUSED]++;
	connection_close(client);
	return false;
}

/* A client names the highest version that it speaks; the daemon answers with the one to use. */
static void greet(struct connection *client, struct span hello)
{
	struct buf reply = { 0 };

	if (fields_number(hello, TAG_VERSION, 0) < PROTOCOL_VERSION) {
		connection_fail(client, FAILURE_INVALID,
				"it does not speak that version of the protocol");
		connection_close(client);
		return;
	}
	if (!client->identified) {
		client->owner->counters->values[COUNT_REFUSED]++;
		connection_fail(client, FAILURE_DENIED,
				"it cannot tell which container this client is in; mount /proc "
				"there, or close idle connections");
		connection_close(client);
		return;
	}
	size_t frame = field_open(&reply, MSG_HELLO);
	field_put_number(&reply, TAG_VERSION, PROTOCOL_VERSION);
	field_put_number(&reply, TAG_SYSTEM, client->owner->config->system);
	field_put_number(&reply, TAG_ONLY_OWN, client->owner->only_own);
	field_close(&reply, frame);
	channel_send_buf(&client->channel, &reply);
	client->greeted = true;
}

static void count_bypass(struct connections *owner, struct span message)
{
	uint64_t reason = fields_number(message, TAG_REASON, BYPASS_NONE);

	owner->counters->values[COUNT_BYPASSED]++;
	owner->counters->values[COUNT_BYPASSED_FOR + (reason < BYPASS_COUNT ? reason : 0)]++;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct connection *client = CONTAINER_OF(channel, struct connection, channel);
	struct connections *owner = client->owner;

	charge(client, &client->incoming, 0);
	client->heard_ms = client->told_ms = owner->busy_ms = uv_now(owner->loop);
	list_append(&owner->all, &client->link);

	if (frame->tag == MSG_COMPILE || frame->tag == MSG_COMMAND) {
		owner->dispatch(client, frame);
	} else if (frame->tag == MSG_HELLO) {
		greet(client, frame->value);
	} else if (frame->tag == MSG_BYPASSED) {
		count_bypass(owner, frame->value);
	} else if (frame->tag != MSG_MADE && client->stale_answers) {
		client->stale_answers -= frame->tag != MSG_HEARTBEAT;
	} else if (frame->tag != MSG_HEARTBEAT) {
		client->awaited = 0;
		client->leased = false;
		if (!client->pending->answered(client->pending, frame))
			connection_close(client);
	}
}

/* Its place is free at once, though its memory lasts until the loop has closed the socket. */
static void uncount(struct connection *client)
{
	client->user->connections -= client->counted;
	client->owner->count -= client->counted;
	client->counted = false;
}

static void on_closed(struct channel *channel)
{
	struct connection *client = CONTAINER_OF(channel, struct connection, channel);

	if (client->pending)
		client->pending->abandoned(client->pending);
	uncount(client);
	charge(client, &client->incoming, 0);
	charge(client, &client->outgoing, 0);
	list_remove(&client->link);
	user_forget(client->user, &client->stamps);
	free(client);
}

static void on_introduced(struct channel *channel, int namespace_fd)
{
	struct connection *client = CONTAINER_OF(channel, struct connection, channel);
	struct connections *owner = client->owner;
	struct user *user =
		containers_identify(&owner->containers, &owner->users, client->user, namespace_fd);

	if (!user || (user != client->user && user->connections >= owner->config->user_connections))
		return;
	client->user->connections--;
	user->connections++;
	client->user = user;
	client->identified = true;
}

void connection_open(struct connections *owner, int fd, struct user *user)
{
	static const struct channel_ops by_uid = { on_admit, on_frame, on_closed, NULL };
	static const struct channel_ops by_container = { on_admit, on_frame, on_closed,
							 on_introduced };
	struct connection *client = must(calloc(1, sizeof(*client)));

	client->owner = owner;
	client->user = user;
	client->heard_ms = owner->busy_ms = uv_now(owner->loop);
	client->counted = true;
	client->identified = !owner->config->system || owner->config->trust_containers;
	user->connections++;
	owner->count++;
	list_init(&client->link);
	list_append(&owner->all, &client->link);
	channel_open(&client->channel, owner->loop, fd,
		     client->identified ? &by_uid : &by_container);
}

void connection_close(struct connection *client)
{
	uncount(client);
	channel_close(&client->channel);
}

bool connection_is_idle(const struct connection *client)
{
	return !client->pending && !channel_unsent(&client->channel);
}

static void tick(struct connection *client)
{
	static const uint32_t heartbeat[2] = { MSG_HEARTBEAT, 0 };
	uint64_t now = uv_now(client->owner->loop);

	charge(client, &client->outgoing, channel_unsent(&client->channel));
	if (channel_stalled_ms(&client->channel) > STALL_MS ||
	    (!client->greeted && now - client->heard_ms > GREETING_MS) ||
	    (client->awaited && now - client->asked_ms > ANSWER_MS))
		connection_close(client);
	if (!client->pending)
		return;

	client->owner->busy_ms = now;
	if (client->pending->tick)
		client->pending->tick(client->pending);
	if (now - client->told_ms >= HEARTBEAT_MS - TICK_MS / 2 && !client->outgoing &&
	    !client->leased) {
		channel_send(&client->channel, span_of(heartbeat, sizeof(heartbeat)), NULL);
		client->told_ms = now;
	}
}

void connections_tick(struct connections *connections)
{
	list_for_each (link, &connections->all)
		tick(CONTAINER_OF(link, struct connection, link));
}

void connections_close(struct connections *connections)
{
	list_for_each (link, &connections->all)
		connection_close(CONTAINER_OF(link, struct connection, link));
}

void connection_question(struct connection *client, enum message_type type, struct buf *frame)
{
	assert(client->pending && !client->awaited);
	client->awaited = type == MSG_STAT ? MSG_STAMPS : MSG_CONTENTS;
	client->asked_ms = uv_now(client->owner->loop);
	channel_send_buf(&client->channel, frame);
}

void connection_withdraw_question(struct connection *client)
{
	client->stale_answers += client->awaited != 0;
	client->awaited = 0;
}

void connection_reply(struct connection *client, struct span head, struct blob *body)
{
	channel_send(&client->channel, head, body);
	charge(client, &client->outgoing, channel_unsent(&client->channel));
}

void connection_fail(struct connection *client, enum failure failure, const char *text)
{
	struct buf frame = { 0 };

	message_put_failure(&frame, failure, text);
	channel_send_buf(&client->channel, &frame);
}
