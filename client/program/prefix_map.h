/*
 * -ffile-prefix-map=OLD=NEW. OLD becomes a root, and what matters of the roots under it is then
 * only their place in it.
 */
#ifndef CUBIND_CLIENT_PROGRAM_PREFIX_MAP_H
#define CUBIND_CLIENT_PROGRAM_PREFIX_MAP_H

#include "client/entry/root_map.h"

/* Finds the OLD of an option's nth map, counted from 0. */
bool prefix_map_find(const char *option, size_t nth, struct span *old);
/* Adds the root that stands for OLD to `maps`. */
void prefix_map_note(struct root_map *roots, struct span old, struct buf *maps);
/*
 * Marks the roots that are mapped. Returns "NAME=VALUE" for the key, with the place of each root
 * in each map; or NULL if there is no map.
 */
const char *prefix_map_places(struct root_map *roots, const struct buf *maps);

#endif
