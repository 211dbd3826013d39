/* Which variables a result depends on. A variable is given as "NAME=VALUE", or as "NAME". */
#ifndef CUBIND_CLIENT_PROGRAM_VARIABLES_H
#define CUBIND_CLIENT_PROGRAM_VARIABLES_H

#include "proto/util/arena.h"

/* Whether one of the known tools reads it. */
bool variable_is_keyed(const char *variable);
/* Whether it is a list of directories, with colons between. It is keyed too. */
bool variable_is_search_path(const char *variable);
/* False for those that differ between pods, ranks and shells that do the same work. */
bool variable_is_stable(const char *variable);

/* This process's variables that pass the test, in order, with room for one more. */
const char **variables_sorted(struct arena *arena, bool (*test)(const char *variable),
			      size_t *count);

#endif
