/*
 * Programs whose names change on every run. Such a program is compiled under a stand-in, and that
 * result serves every name unless the stand-in shows in it.
 */
#ifndef CUBIND_CLIENT_FS_NAMING_H
#define CUBIND_CLIENT_FS_NAMING_H

#include "proto/util/arena.h"
#include "proto/request.h"
#include "proto/result.h"

/* The length of the digest that begins the base name of a path with a directory; or 0. */
size_t name_digest_length(const char *name);

/* Whether its base name is like those of mkstemp, or has a pid, a digest or a UUID. */
bool name_looks_random(const char *name);
/* Whether the name looks made for this run, and the request gives no reason to keep it. */
bool name_is_temporary(const struct request *request);

/* `name` with its directory and extension. NULL if memory runs out. */
const char *name_stand_in(const char *name, struct arena *arena);
bool name_shows_in_outputs(const struct result *result);
/* Puts `name` back in the stand-in's place. Gives `log` if the arena fails. */
struct span name_restore_log(const char *name, struct span log, struct arena *arena);

#endif
