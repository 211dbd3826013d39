/*
 * What the loader would have bound a compiler's symbol to, for a given caller. libc cannot be
 * asked on another's behalf, so its search order is followed here. These may leave a dlerror.
 */
#ifndef CUBIND_CLIENT_DROPIN_SCOPE_H
#define CUBIND_CLIENT_DROPIN_SCOPE_H

#include "client/dropin/elf.h"

/* Calls `visit` on the loaded objects in order, none of which can go away, until it says true. */
const struct link_map *scope_search(bool (*visit)(const struct link_map *image, void *context),
				    void *context);

/* How many objects have ever been loaded. */
unsigned long long scope_load_count(void);

/* The object that holds an address, or NULL. */
const struct link_map *scope_image_at(const void *address);

/* As dlsym with RTLD_DEFAULT, and with RTLD_NEXT. They never give one of our own stubs. */
void *scope_default(const struct symbol *symbol, const void *caller);
void *scope_next(const struct symbol *symbol, const void *caller);

#endif
