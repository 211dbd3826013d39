/* Finds the name that somebody who mistyped a command, a flag or a value may have meant. */
#ifndef CUBIND_PROTO_UTIL_SUGGEST_H
#define CUBIND_PROTO_UTIL_SUGGEST_H

#include "proto/util/bytes.h"

/* Start with { .typed = ... }, without a flag's dashes or value, and offer it every name. */
struct suggestion {
	struct span typed;
	const char *name; /* the nearest so far, the first among equals; NULL if none is near */
	size_t distance;
};

/* Borrows `name`. */
void suggest_consider(struct suggestion *suggestion, const char *name);

#endif
