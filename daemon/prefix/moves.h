/*
 * Two things that vary from kernel to kernel can be moved from before the leading headers to after
 * them: a group of typedefs, and the values of -D macros.
 *
 * That changes nothing if the headers never use them. So, while those are parsed, each name is a
 * macro whose every use is an error, and it is then checked to be that macro still. The result
 * counts only if moves_are_proven.
 */
#ifndef CUBIND_DAEMON_PREFIX_MOVES_H
#define CUBIND_DAEMON_PREFIX_MOVES_H

#include "daemon/prefix/cuts.h"
#include "proto/result.h"
#include "proto/util/arena.h"

#define MACROS_MAX 32

/* An option -DNAME=VALUE whose value can be moved. */
struct macro {
	size_t option; /* the index of the string that holds it */
	struct span name;
	struct span value;
};

struct macros {
	struct macro at[MACROS_MAX];
	size_t count;
};

/* All zero moves nothing. */
struct moves {
	struct macros macros;
	char typedef_names[TYPEDEF_NAMES_SIZE]; /* those of the request's group, and maybe more */
};

void macros_find(struct macros *macros, const struct request *request);

bool moves_any(const struct moves *moves);
/* Gives the request the options for the leading headers. Check arena->failed afterwards. */
void moves_set_options(const struct moves *moves, struct request *request, struct arena *arena);

/* These append lines: in place of the typedefs, which begin on `line`; and before their new place.
 */
void moves_put_typedef_guard(const struct moves *moves, size_t line, struct buf *out);
void moves_put_typedef_check(const struct moves *moves, struct buf *out);
/* Appends the lines that give the macros their values. */
void moves_put_macros(const struct moves *moves, struct buf *out);

/* Whether the compile succeeded, and the parser, whose lines would be wrong, had nothing to say. */
bool moves_are_proven(const struct result *result);

#endif
