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
/* False only for paths, the locale and options. A record holds the values of those alone. */
bool variable_may_be_secret(const char *variable);
/* Whether a record has its value, or else its name and a digest. */
bool variable_is_recorded(const char *variable);

/* Those that change how a tool words its messages, to NULL. */
extern const char *const message_variables[];

/* This process's variables that pass the test, in order, with room for one more. */
const char **variables_sorted(struct arena *arena, bool (*test)(const char *variable),
			      size_t *count);

#endif
