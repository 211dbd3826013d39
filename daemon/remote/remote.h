/*
 * The remote tier as the loop sees it: nothing here blocks, and nothing here fails. A remote that
 * is out of order costs one wait, is passed over from then on, and is probed in the background
 * until it recovers.
 */
#ifndef CUBIND_DAEMON_REMOTE_REMOTE_H
#define CUBIND_DAEMON_REMOTE_REMOTE_H

#include "daemon/util/config.h"
#include "daemon/util/counters.h"
#include "daemon/entry/keyring.h"
#include "daemon/entry/variant.h"

#include <uv.h>

struct remote;
/* The remote's part in one miss, from the first question to the upload of what was compiled. */
struct fetch;

/* Borrows its arguments. Returns 0 or -errno. */
int remote_new(struct remote **out, uv_loop_t *loop, const struct config *config,
	       const struct keyring *keyring, struct counters *counters, struct why *why);
/* Every fetch must have been ended. Uploads get a bounded time; then the remote frees itself. */
void remote_close(struct remote *remote, void (*closed)(void *context), void *context);

const char *remote_label(const struct remote *remote);
/* Whether it can be read, and takes what there is to upload. */
bool remote_is_up(const struct remote *remote);
size_t remote_backlog(const struct remote *remote);

/* Tries the remote now, unless that is under way. */
void remote_probe(struct remote *remote);
/* What was wrong at the latest probe; "" if nothing; NULL while one is under way. */
const char *remote_probe_outcome(const struct remote *remote);

enum push_outcome {
	PUSH_UPLOADED,
	PUSH_PRESENT,
	PUSH_FAILED,
};

typedef void push_done_fn(void *context, enum push_outcome outcome, const char *trouble);

/* Uploads the variant unless it is there, and does not wait out an outage. `done` may come at once.
 */
void remote_push(struct remote *remote, struct variant *variant, push_done_fn *done, void *context);

/*
 * `found` is borrowed. If it is empty, the remote has no more to offer: compile. `refusal_error` is
 * envelope_open's error for the latest entry that was refused, or 0.
 */
typedef void fetch_answer_fn(void *context, const struct variants *found, int refusal_error);

struct fetch *fetch_new(struct remote *remote, const uint8_t key[DIGEST_SIZE],
			fetch_answer_fn *answer, void *context);

/* Before the first question. The `known` variants are not fetched again. */
void fetch_prepare(struct fetch *fetch, const struct variants *known, bool may_lease);

/* It is about no kernel, and so is in none of the remote's counters. */
void fetch_leave_uncounted(struct fetch *fetch);

/*
 * Asks for variants that this fetch has not brought yet. When there are none it takes the key's
 * lease, or waits for the node that has it. Ask again if none of an answer's variants holds.
 * The answer comes later, from the loop; or false is returned, which means: compile.
 */
bool fetch_ask(struct fetch *fetch);

/*
 * Uploads what was compiled, unless it is NULL, and then gives up the lease. May be called at any
 * time, from within an answer too; no answer follows it.
 */
void fetch_end(struct fetch *fetch, struct variant *compiled);

#endif
