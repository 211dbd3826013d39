/* One conversation with a daemon: a canonical request and its questions, or a command. */
#ifndef CUBIND_CLIENT_RPC_RPC_H
#define CUBIND_CLIENT_RPC_RPC_H

#include "client/fs/view.h"
#include "proto/message.h"
#include "proto/result.h"

#include <stdatomic.h>

struct rpc_connection;

/* Makes a client-made entry, when the daemon gives this client the lease. */
struct rpc_maker {
	/* Appends the fields of a MSG_MADE, or none to give up. Called at most once. */
	void (*make)(struct rpc_maker *maker, struct buf *made);

	bool called;
	struct buf made; /* kept for another daemon, should this one go away; the owner frees it */
	struct rpc_connection *connection; /* during `make` */
};

/* `make` calls this every HEARTBEAT_MS or so, to keep others waiting for it. */
void rpc_maker_beat(struct rpc_maker *maker);

struct rpc_request {
	const struct request *canonical;
	const char *library; /* the path of the compiler that canonical->compiler identifies */
	struct file_view *files;
	const struct paths *paths; /* for explanations; may be NULL */
	unsigned flags; /* enum compile_flag */
	const atomic_bool *cancel; /* looked at on each heartbeat; may be NULL */
	struct rpc_maker *maker; /* for a client-made kind */
};

struct rpc_reply {
	struct buf storage;
	struct arena arena;
	struct result result; /* its parts are aligned to RESULT_ALIGN */
	struct span trace; /* with COMPILE_WANT_TRACE */
	struct span entry; /* with COMPILE_WANT_ENTRY, as is the next */
	const char *name; /* the entry's, for people */
	struct paths paths; /* what the trace's roots stand for; cache_run sets it */
	enum origin origin;
	enum ahead ahead;
};

/* Leaves it zeroed, for the next request. */
void rpc_reply_deinit(struct rpc_reply *served);

/*
 * Finds or starts a daemon, and tries again if it goes away. `served` starts out zeroed.
 * Returns 0; a positive enum failure, with the daemon's words; or -errno if no daemon could be
 * had, which is -ECANCELED after a cancel.
 */
int rpc_compile(const struct rpc_request *rpc, struct rpc_reply *served, struct why *why);

struct command {
	const char *name;
	const char *const *arguments;
	size_t argument_count;
	struct span data;
	unsigned connect_flags;
	struct file_view *files; /* if the daemon is to ask about any */
};

/* Leaves the fields of the MSG_REPLY in *reply, inside `storage`. Returns as above. */
int rpc_command(const struct command *command, struct buf *storage, struct span *reply,
		struct why *why);

/* Has the daemon count a compile that went past it, if there is one to tell. */
void rpc_report_bypass(enum bypass reason);

/* Appends the fields that name this process's service, if it works ahead. */
void rpc_put_service(struct buf *out);
/* Starts the work ahead, if this process has begun a run and has not done so yet. */
void rpc_start_ahead(void);
/* Has a daemon that is running store its manifests now, and queue their uploads. */
void rpc_save_manifests(void);

#endif
