/* cubinctl's commands, as the daemon carries them out. docs/protocol.md lists them. */
#ifndef CUBIND_DAEMON_ADMIN_COMMAND_H
#define CUBIND_DAEMON_ADMIN_COMMAND_H

#include "daemon/pool/scheduler.h"
#include "daemon/net/listener.h"
#include "daemon/pool/forkserver.h"
#include "daemon/ahead/services.h"

/* What the commands read and change. */
struct admin {
	const struct config *config;
	const struct location *place;
	struct counters *counters;
	struct store *store;
	struct writeback *writeback;
	struct bundles *bundles;
	struct tier *tier;
	const struct forkservers *forkservers;
	const struct scheduler *scheduler;
	const struct listener *listener;
	struct services *services;

	struct list waits; /* of the commands in ahead.c; initialise it */
	bool stop_wanted;
};

struct command_call {
	struct store_work item;
	const struct command_handler *handler;
	struct connection *client; /* the loop's; NULL if it has gone */
	struct pending pending;
	struct user *user;
	struct blob *message;

	struct admin *admin;
	principal_id viewer; /* PRINCIPAL_ANYONE for the administrator */
	const char **arguments;
	size_t argument_count;
	struct span data;

	struct buf reply; /* the fields of the MSG_REPLY */
	enum failure failure; /* set with call_fail */
	struct why why;
	struct variants added; /* stored by `work`, for the loop to show to keys that are in use */
	void *awaited; /* set by `work`: the handler itself then calls call_end, from `finish` on */
};

/* Either function may be NULL. */
struct command_handler {
	const char *name;
	bool admin_only;
	void (*work)(struct command_call *call); /* on the write queue */
	void (*finish)(struct command_call *call); /* then on the loop, unless that failed */
	bool waits; /* `finish` leaves the call for call_end */
};

/* Each ends with a handler that has no name. */
extern const struct command_handler manage_commands[], inspect_commands[], health_commands[],
	transfer_commands[], push_commands[], ahead_commands[];

void call_fail(struct command_call *call, enum failure failure, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Fails the call if `r`, from the store, is negative. */
bool call_store_ok(struct command_call *call, int r);

/* Sends the reply of a call whose `finish` has left it waiting, and frees it. */
void call_end(struct command_call *call);

/* Handles a MSG_COMMAND. */
void command_start(struct admin *admin, struct connection *client, struct span message);
/* Moves on the commands that wait for a manifest, an entry or a client. */
void ahead_commands_advance(struct admin *admin);

#endif
