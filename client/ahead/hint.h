/* What the daemon knows of one entry of a manifest. None of it is believed. */
#ifndef CUBIND_CLIENT_AHEAD_HINT_H
#define CUBIND_CLIENT_AHEAD_HINT_H

#include "client/rpc/rpc.h"
#include "proto/roots.h"

/* All zero is an empty one. */
struct hint {
	const char *kind;
	const char *name;
	bool found;
	bool fetched; /* from the remote, just now */
	uint64_t bytes;
	uint64_t compile_us;
	struct trace trace;
	struct paths paths; /* what its virtual roots stood for; an empty one is not known */
	const char *library; /* its compiler's; or NULL */
	struct request request; /* its kind is 0 unless the store has it, and a worker can run it */

	struct buf reply;
	struct arena arena;
};

/* `entry` is a key and an id. The daemon fetches it, unless it has it. */
bool hint_fetch(struct hint *hint, struct span entry);
void hint_deinit(struct hint *hint);

bool hint_is_client_made(const struct hint *hint);
/* Returns false if the step names no path, or it is not known where that is. */
bool hint_locate(struct hint *hint, const struct trace_step *step, char real[PATH_MAX]);

/* A command about this run's service, with `fields` for more data. It starts no daemon. */
bool ahead_ask(const char *name, struct span fields, struct buf *storage, struct span *reply);

#endif
