/*
 * One client's connection. It greets, and then has one request or command at a time. Whatever it
 * sends is checked against what it may send at that point, before any of it is kept.
 */
#ifndef CUBIND_DAEMON_NET_CONNECTION_H
#define CUBIND_DAEMON_NET_CONNECTION_H

#include "daemon/util/config.h"
#include "daemon/util/counters.h"
#include "daemon/net/channel.h"
#include "daemon/net/containers.h"
#include "daemon/net/user.h"
#include "proto/message.h"

struct connection;

/* All the connections. Set the first five members, and initialise the list. */
struct connections {
	uv_loop_t *loop;
	const struct config *config;
	struct counters *counters;
	/* Takes a MSG_COMPILE or MSG_COMMAND, and replies at once or sets client->pending. */
	void (*dispatch)(struct connection *client, const struct field *frame);
	bool only_own; /* for TAG_ONLY_OWN */

	struct list all; /* the longest unheard from first */
	size_t count;
	struct table users; /* by principal_id */
	struct containers containers;
	uint64_t busy_ms; /* when any last had work under way */
};

/* A request or command that is still to be answered. */
struct pending {
	/* Takes the answer to its question, or a MSG_MADE. Returns false if that is malformed. */
	bool (*answered)(struct pending *pending, const struct field *answer);
	void (*abandoned)(struct pending *pending); /* the client has gone */
	void (*tick)(struct pending *pending); /* may be NULL */
};

struct connection {
	struct channel channel;
	struct connections *owner;
	struct user *user;
	struct list link;
	bool identified; /* until then, `user` goes by the uid alone, and nothing is served */
	bool greeted;
	bool counted; /* against the limits on connections */
	uint64_t heard_ms;
	uint64_t told_ms;
	size_t incoming; /* charged for the frame being read */
	size_t outgoing; /* and for the one being written */

	struct pending *pending;
	uint32_t awaited; /* the type of answer that is due, or 0 */
	uint64_t asked_ms;
	bool leased; /* it may send heartbeats, and one MSG_MADE */
	unsigned stale_answers; /* due to questions that no longer matter; they come first */

	struct table stamps; /* daemon/trace/stat_cache.h */
};

void connection_open(struct connections *owner, int fd, struct user *user);
void connection_close(struct connection *client);
bool connection_is_idle(const struct connection *client);
/* Sends heartbeats, and drops stalled clients. */
void connections_tick(struct connections *connections);
void connections_close(struct connections *connections);

/* Sends and frees a MSG_STAT or MSG_READ frame. The answer goes to what is pending. */
void connection_question(struct connection *client, enum message_type type, struct buf *frame);
/* Makes sure that the answer to an open question is never taken for a later one's. */
void connection_withdraw_question(struct connection *client);

/* Ends a request or command. */
void connection_reply(struct connection *client, struct span head, struct blob *body);
void connection_fail(struct connection *client, enum failure failure, const char *text);

#endif
