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

struct courier;
/* The remote's part in one miss, from the first question to the upload of what was compiled. */
struct errand;

/* Borrows its arguments. Returns 0 or -errno. */
int courier_new(struct courier **out, uv_loop_t *loop, const struct config *config,
		const struct keyring *keyring, struct counters *counters, struct why *why);
/* Every errand must have been ended. Uploads get a bounded time; then the courier frees itself. */
void courier_close(struct courier *courier, void (*closed)(void *context), void *context);

const char *courier_label(const struct courier *courier);
bool courier_is_up(const struct courier *courier);
size_t courier_backlog(const struct courier *courier);

/* Tries the remote now, unless that is under way. */
void courier_probe(struct courier *courier);
/* What was wrong at the latest probe; "" if nothing; NULL while one is under way. */
const char *courier_probe_outcome(const struct courier *courier);

/* `found` is borrowed. If it is empty, the remote has no more to offer: compile. */
typedef void errand_answer_fn(void *context, const struct variants *found);

struct errand *errand_new(struct courier *courier, const uint8_t key[DIGEST_SIZE],
			  errand_answer_fn *answer, void *context);

/* Before the first question. */
void errand_forgo_lease(struct errand *errand);

/* The variant with that id is not to be fetched. Not while a question is open. */
void errand_skip(struct errand *errand, const uint8_t id[DIGEST_SIZE]);

/*
 * Asks for variants that this errand has not brought yet. When there are none it takes the key's
 * lease, or waits for the node that has it. Ask again if none of an answer's variants holds.
 * The answer comes later, from the loop; or false is returned, which means: compile.
 */
bool errand_ask(struct errand *errand);

/*
 * Uploads what was compiled, unless it is NULL, and then gives up the lease. May be called at any
 * time, from within an answer too; no answer follows it.
 */
void errand_end(struct errand *errand, struct variant *compiled);

#endif
