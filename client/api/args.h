/* Checks and reads what a caller gives in a public struct. */
#ifndef CUBIND_CLIENT_API_ARGS_H
#define CUBIND_CLIENT_API_ARGS_H

#include "cubind.h"
#include "proto/util/arena.h"
#include "proto/util/why.h"

/* Checks that an array of strings holds no NULL. */
cubind_status args_check_texts(const char *const *texts, size_t count, const char *field);
cubind_status args_check_flags(uint32_t flags);

/* Turns the -errno of a function that took `why` into a status, and sets the last error. */
cubind_status args_status(int r, const struct why *why);

/* Reads a file that a request names into the arena, with a NUL after it. */
cubind_status args_read_file(struct span *out, const char *path, size_t limit, struct arena *arena);

#endif
