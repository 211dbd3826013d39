/* Puts stubs in the place of the compilers' functions, and sends calls on from them. */
#ifndef CUBIND_CLIENT_DROPIN_ROUTE_H
#define CUBIND_CLIENT_DROPIN_ROUTE_H

#include "client/dropin/entry.h"
#include "client/dropin/elf.h"

#include <stdbool.h>

/* Answers a dlsym or dlvsym of a compiler's symbol, or returns false to leave it to libc. */
bool route_lookup(struct call *call, const struct symbol *symbol);

/* The function behind one of our stubs. Any other address comes back as it is. */
void *route_unwrap(void *address, const void *caller);

#endif
