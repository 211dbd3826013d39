/* Asks for a stored request again, as its service would ask for it now. */
#ifndef CUBIND_CLIENT_AHEAD_COMPILE_H
#define CUBIND_CLIENT_AHEAD_COMPILE_H

#include "client/ahead/hint.h"

/* With the compiler that is at its path now. The daemon compiles it only if nothing holds. */
void compile_ahead(struct hint *hint);
/*
 * If the service's first miss shows that its compiler or its headers are elsewhere now, changes the
 * hint to match, and returns true.
 */
bool compile_follow(struct hint *hint, struct span first);

#endif
