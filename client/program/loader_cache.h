/*
 * The dynamic loader's cache, which ldconfig writes. It differs between containers, so a trace has
 * only what it says of the libraries that the tools loaded.
 */
#ifndef CUBIND_CLIENT_PROGRAM_LOADER_CACHE_H
#define CUBIND_CLIENT_PROGRAM_LOADER_CACHE_H

#include "proto/util/bytes.h"

/* Appends a line for each path that it has for a library's name. Returns false if there is none. */
bool loader_cache_find(const char *name, struct buf *out);

/* Whether the cache led to that file, or would have been asked before it was found. */
bool loader_cache_decides(const char *path);

#endif
