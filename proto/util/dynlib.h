/* Loads a shared library when it is first needed, so that runs which do without it start sooner. */
#ifndef CUBIND_PROTO_UTIL_DYNLIB_H
#define CUBIND_PROTO_UTIL_DYNLIB_H

#include "proto/util/why.h"

#include <stddef.h>

struct library_symbol {
	const char *name;
	void *slot; /* where to put the function's address */
};

/* With `table` a struct whose members are named as the functions are. */
#define LIBRARY_MEMBER(function) __typeof__(&(function)) function; /* NOLINT: it is a name */
#define LIBRARY_SYMBOL(table, function) { #function, &(table).function },

#define LIBRARY_TEXT(token) #token
/* For a version that a header gives as a bare number. */
#define LIBRARY_SONAME(stem, version) stem ".so." LIBRARY_TEXT(version)

/* Returns 0 or -ELIBACC. The library stays loaded. */
int library_load(const char *soname, const struct library_symbol *symbols, size_t count,
		 struct why *why);

#endif
