/*
 * What one user's earlier misses have shown about a lead: what varies from one to the next, and
 * which ways of staging it fail. A hint decides only how fast a compile is.
 */
#ifndef CUBIND_DAEMON_PREFIX_HINTS_H
#define CUBIND_DAEMON_PREFIX_HINTS_H

#include "daemon/prefix/moves.h"

/* What a compile must do without. */
enum restriction {
	KEEP_NAME = 1 << 0, /* a stand-in for the program's name */
	KEEP_ORDER = 1 << 1, /* moves */
	KEEP_WHOLE = 1 << 2, /* stages */
};

struct hint {
	uint64_t key;
	uint64_t until_ms;
	unsigned misses;
	unsigned restrictions;
	bool failing; /* those came with a compile error, and go with the next success */
	uint32_t varied; /* a bit for each macro */
	uint32_t values[MACROS_MAX]; /* hashes of the first miss's */
	char typedef_names[TYPEDEF_NAMES_SIZE];
};

/* All zero is ready. A hint pushes out whichever had its place. */
struct hints {
	struct hint at[256];
};

uint64_t hint_key(const struct request *request, const struct cuts *cuts, uint64_t principal);
/* The hint with that key, which is a blank one if it is new or has lasted its time. */
struct hint *hint_get(struct hints *hints, uint64_t key, uint64_t now_ms, uint64_t lifetime_ms);
/* Notes the miss, and gives the moves that would let it share a prefix with the earlier ones. */
void hint_note_miss(struct hint *hint, const struct request *request, const struct cuts *cuts,
		    struct moves *moves);

#endif
