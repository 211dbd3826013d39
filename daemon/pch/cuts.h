/*
 * The places at which a source's leading directives can be cut off as a prefix: after an #include
 * that no #if encloses, or after the #endif of one that does. Past the first typedef that is
 * hoisted over (see typedefs.h), there may be only more of those, and plain #includes.
 *
 * This reading of the source only proposes. NVRTC itself compares the directives before it uses
 * precompiled headers, and a compile for which it will not is done again without.
 */
#ifndef CUBIND_DAEMON_PCH_CUTS_H
#define CUBIND_DAEMON_PCH_CUTS_H

#include "proto/request.h"
#include "proto/trace.h"

#define CUTS_MAX 16

struct cut {
	struct span lead; /* the request's source before it */
	bool hoists; /* there are typedefs in that */
	/* Of the directives and all else in the request, but for name expressions and the base
	 * name. */
	uint8_t digest[DIGEST_SIZE];
	uint64_t name; /* of that digest and the typedefs' names */
};

struct cuts {
	struct cut at[CUTS_MAX]; /* the shortest first */
	size_t count;
};

enum cut_form {
	CUT_PROBE, /* compiles only if the cut's typedefs may be hoisted over */
	CUT_PREFIX, /* the directives alone */
	CUT_WHOLE, /* all of the request, with those first */
};

void cuts_find(struct cuts *cuts, const struct request *request, bool may_hoist);

/* Adds to a worker's order the request in that form. */
void cut_put_order(const struct cut *cut, const struct request *request, enum cut_form form,
		   struct buf *order);

#endif
