#include "daemon/client.h"

#include "daemon/ask.h"
#include "daemon/command.h"
#include "daemon/daemon.h"
#include "proto/limits.h"
#include "proto/units.h"

#include <stdlib.h>

#define SMALL_FRAME 4096
#define GREETING_MS 10000
#define STALL_MS 30000
#define ANSWER_MS 60000

static void charge(struct client *client, size_t *account, size_t bytes)
{
	client->user->memory += bytes - *account;
	*account = bytes;
}

static size_t longest_frame(const struct client *client, uint32_t type)
{
	if (!client->greeted)
		return type == MSG_HELLO ? SMALL_FRAME : 0;
	if (type == MSG_STAMPS || type == MSG_CONTENTS)
		return client->stale_answers || type == client->awaited ? LIMIT_HEADER + 2 * MIB
									: 0;
	if (client->ask || client->call || channel_unsent(&client->channel))
		return 0;
	if (type == MSG_BYPASSED)
		return SMALL_FRAME;
	if (type == MSG_LOOKUP)
		return LIMIT_BATCH;
	return type == MSG_COMPILE || type == MSG_COMMAND ? LIMIT_FRAME : 0;
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	struct client *client = CONTAINER_OF(channel, struct client, channel);
	struct daemon *daemon = client->daemon;
	size_t longest = longest_frame(client, type);
	struct why why;

	charge(client, &client->outgoing, channel_unsent(channel));
	if (longest == 0) {
		client_fail(client, FAILURE_INVALID, "that message is not expected now");
	} else if (len > longest) {
		client_fail(client, FAILURE_LIMIT, "the message is over the limit on size");
	} else if (len > SMALL_FRAME && client->user->memory + len > daemon->config.user_memory) {
		why_set(&why, 0, "this user's requests hold over %s of memory (--user-memory)",
			format_size(daemon->config.user_memory).text);
		client_fail(client, FAILURE_BUSY, why.text);
	} else {
		charge(client, &client->incoming, len);
		return true;
	}
	daemon->counters.values[COUNT_REFUSED]++;
	client_close(client);
	return false;
}

/* A client names the highest version that it speaks; the daemon answers with the one to use. */
static void greet(struct client *client, struct span hello)
{
	const struct config *config = &client->daemon->config;
	struct buf reply = { 0 };

	if (fields_number(hello, TAG_VERSION, 0) < PROTOCOL_VERSION) {
		client_fail(client, FAILURE_INVALID,
			    "it does not speak that version of the protocol");
		client_close(client);
		return;
	}
	size_t frame = field_open(&reply, MSG_HELLO);
	field_put_number(&reply, TAG_VERSION, PROTOCOL_VERSION);
	field_put_number(&reply, TAG_SYSTEM, config->system);
	field_put_number(&reply, TAG_ONLY_OWN,
			 client->daemon->templates.toolkit_count && !config->bundles.count &&
				 !config->remote);
	field_close(&reply, frame);
	channel_send_buf(&client->channel, &reply);
	client->greeted = true;
}

/* Only the first release's clients ask this. They then send each request by itself. */
static void decline_lookup(struct client *client, struct span message)
{
	struct buf reply = { 0 };
	size_t frame = field_open(&reply, MSG_FOUND);

	for (size_t left = MIN(fields_count(message, TAG_REQUEST), LOOKUP_MAX); left; left--)
		field_put_number(&reply, TAG_ORIGIN, 0);
	field_close(&reply, frame);
	channel_send_buf(&client->channel, &reply);
}

static void count_bypass(struct daemon *daemon, struct span message)
{
	uint64_t reason = fields_number(message, TAG_REASON, BYPASS_NONE);

	daemon->counters.values[COUNT_BYPASSED]++;
	daemon->counters.values[COUNT_BYPASSED_FOR + (reason < BYPASS_COUNT ? reason : 0)]++;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct client *client = CONTAINER_OF(channel, struct client, channel);
	struct daemon *daemon = client->daemon;

	charge(client, &client->incoming, 0);
	client->heard_ms = client->told_ms = daemon->last_busy_ms = uv_now(&daemon->loop);
	list_append(&daemon->server.clients, &client->link);

	if (frame->tag == MSG_COMPILE) {
		ask_start(client, frame->value);
	} else if (frame->tag == MSG_LOOKUP) {
		decline_lookup(client, frame->value);
	} else if (frame->tag == MSG_HELLO) {
		greet(client, frame->value);
	} else if (frame->tag == MSG_COMMAND) {
		command_start(client, frame->value);
	} else if (frame->tag == MSG_BYPASSED) {
		count_bypass(daemon, frame->value);
	} else if (client->stale_answers) {
		client->stale_answers--;
	} else {
		client->awaited = 0;
		if (!ask_answered(client->ask, frame))
			client_close(client);
	}
}

/* Its place is free at once, though its memory lasts until the loop has closed the socket. */
static void uncount(struct client *client)
{
	client->user->connections -= client->counted;
	client->daemon->server.client_count -= client->counted;
	client->counted = false;
}

static void on_closed(struct channel *channel)
{
	struct client *client = CONTAINER_OF(channel, struct client, channel);

	ask_cancel(client->ask);
	command_abandon(client->call);
	uncount(client);
	charge(client, &client->incoming, 0);
	charge(client, &client->outgoing, 0);
	list_remove(&client->link);
	user_forget(client->user, &client->stamps.pages);
	free(client);
}

void client_open(struct daemon *daemon, int fd, struct user *user)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed };
	struct client *client = must(calloc(1, sizeof(*client)));

	client->daemon = daemon;
	client->user = user;
	client->heard_ms = daemon->last_busy_ms = uv_now(&daemon->loop);
	client->counted = true;
	user->connections++;
	daemon->server.client_count++;
	list_init(&client->link);
	list_append(&daemon->server.clients, &client->link);
	channel_open(&client->channel, &daemon->loop, fd, &ops);
}

void client_close(struct client *client)
{
	uncount(client);
	channel_close(&client->channel);
}

bool client_is_idle(const struct client *client)
{
	return !client->ask && !client->call && !channel_unsent(&client->channel);
}

void client_tick(struct client *client)
{
	static const uint32_t heartbeat[2] = { MSG_HEARTBEAT, 0 };
	uint64_t now = uv_now(&client->daemon->loop);

	charge(client, &client->outgoing, channel_unsent(&client->channel));
	if (channel_stalled_ms(&client->channel) > STALL_MS ||
	    (!client->greeted && now - client->heard_ms > GREETING_MS) ||
	    (client->awaited && now - client->asked_ms > ANSWER_MS))
		client_close(client);
	if (!client->ask && !client->call)
		return;

	client->daemon->last_busy_ms = now;
	if (client->ask)
		ask_wake(client->ask); /* so that it notices its deadlines */
	if (now - client->told_ms >= HEARTBEAT_MS - TICK_MS / 2 && !client->outgoing) {
		channel_send(&client->channel, span_of(heartbeat, sizeof(heartbeat)), NULL);
		client->told_ms = now;
	}
}

void client_question(struct client *client, enum message_type type, struct buf *frame)
{
	client->awaited = type == MSG_STAT ? MSG_STAMPS : MSG_CONTENTS;
	client->asked_ms = uv_now(&client->daemon->loop);
	channel_send_buf(&client->channel, frame);
}

void client_withdraw_question(struct client *client)
{
	client->stale_answers += client->awaited != 0;
	client->awaited = 0;
}

void client_reply(struct client *client, struct span head, struct blob *body)
{
	channel_send(&client->channel, head, body);
	charge(client, &client->outgoing, channel_unsent(&client->channel));
}

void client_fail(struct client *client, enum failure failure, const char *text)
{
	struct buf frame = { 0 };

	message_put_failure(&frame, failure, text);
	channel_send_buf(&client->channel, &frame);
}

void client_learn(struct client *client, const struct stamp *stamp, struct span contents,
		  uint8_t digest[DIGEST_SIZE])
{
	digest_of(digest, contents, span_of(NULL, 0));
	if (client->daemon->config.system)
		user_note_supplied(client->user, digest);
	if (stamp->flags & STAMP_UNSETTLED)
		return;
	stamp_book_note(client->user,
			stamp->flags & STAMP_MOUNT_REUSABLE ? &client->stamps
							    : &client->user->stamps,
			stamp, digest);
}

const uint8_t *client_recall(const struct client *client, const struct stamp *stamp)
{
	return stamp_book_find(stamp->flags & STAMP_MOUNT_REUSABLE ? &client->stamps
								   : &client->user->stamps,
			       stamp);
}
