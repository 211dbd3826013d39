/*
 * The one path for entries that a client makes: runs of a program, and frameworks' adapters.
 *
 * Fill in the request and the roots, and look it up. After a miss the daemon gives this client a
 * lease, and `make` is called: it appends the result, names what that depends on, and ends with
 * entry_put. The daemon then asks for the digests, and the view refuses any file that has changed.
 */
#ifndef CUBIND_CLIENT_ENTRY_ENTRY_H
#define CUBIND_CLIENT_ENTRY_ENTRY_H

#include "client/cache/resolve.h"
#include "client/entry/view.h"
#include "compiler/compiler.h"

enum entry_state {
	ENTRY_PENDING,
	ENTRY_HIT, /* `served` has the result */
	ENTRY_LEASED, /* `make` has been called */
	ENTRY_ABSENT, /* with COMPILE_LOOKUP_ONLY */
	ENTRY_REFUSED,
};

struct entry {
	const struct compiler *compiler;
	const char *name; /* for people; may be NULL */
	bool is_optional; /* a run's log leaves it out, and `prewarm` does without it */
	struct request request;
	struct root_map roots;
	struct entry_view view;
	struct arena arena; /* its failure is the entry's */
	struct refusal
		refusal; /* the first reason not to cache; its bypass is 0 if there is none */

	struct rpc_maker maker;
	struct rpc_reply served;
	struct buf trace;
	uint64_t started_us;
};

/* It is refused at once if the cache is turned off. */
void entry_init(struct entry *entry, const struct compiler *compiler);
void entry_deinit(struct entry *entry);

/* Keeps the first reason given. Returns false. */
bool entry_refuse(struct entry *entry, enum bypass bypass, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* `flags` are enum compile_flag. Set maker.make first. `cancel` may be NULL. */
enum entry_state entry_look_up(struct entry *entry, unsigned flags, const atomic_bool *cancel);

/*
 * Adds a step to the trace: a virtual path, with a question or "" before it. `seen` is what the
 * compiler found there, or NULL for what is there now. Without `read`, a file need only exist.
 */
void entry_add_step(struct entry *entry, const char *question, const char *virtual,
		    const struct observation *seen, bool read);
/* Ends `made`, which has a TAG_RESULT; or empties it, if the entry has been refused. */
void entry_put(struct entry *entry, struct buf *made);

/* Counts, logs and records it: as a hit, a miss, or a compile that passed through. */
void entry_count(struct entry *entry);

#endif
