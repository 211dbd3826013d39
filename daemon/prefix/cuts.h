/*
 * The places at which a compile can be paused: after an #include that no #if encloses, after the
 * #endif of one that does, and at the very start if there is a --pre-include.
 *
 * This reading of the source only proposes. If the compiler does not pause at a cut, with the line
 * number that is expected there, the compile is done again in one piece.
 */
#ifndef CUBIND_DAEMON_PREFIX_CUTS_H
#define CUBIND_DAEMON_PREFIX_CUTS_H

#include "proto/request.h"
#include "proto/trace.h"

#define CUTS_MAX 16
#define TYPEDEF_NAMES_SIZE 128

struct place {
	size_t offset;
	size_t line;
};

/* Lines that are each a typedef of a built-in type, and the #include lines that follow them. */
struct typedef_group {
	struct place start;
	struct place end;
	size_t includes_end; /* a cut's offset; 0 if there is no group */
	char names[TYPEDEF_NAMES_SIZE]; /* each before a space */
};

struct cuts {
	struct place at[CUTS_MAX];
	size_t count;
	struct typedef_group typedefs;
	size_t scale; /* of the room that the request needs: see proto/worker.h */
	bool needs_name; /* the program's name cannot wait for the last stage */
	uint8_t context[DIGEST_SIZE]; /* of all but the name, source, options and expressions */
	uint64_t lead; /* a hash of the text up to the last cut, without those typedefs */
};

/* Finds none in a request that cannot be staged. Any thread may call it. */
void cuts_find(struct cuts *cuts, const struct request *request);

#endif
