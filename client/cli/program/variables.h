/* Which variables the programs read. Each of these takes a "NAME=VALUE". */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_VARIABLES_H
#define CUBIND_CLIENT_CLI_PROGRAM_VARIABLES_H

#include <stdbool.h>

bool variable_is_keyed(const char *variable);
/* Whether it is a list of directories, with colons between. It is keyed too. */
bool variable_is_search_path(const char *variable);

#endif
