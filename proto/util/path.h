/* Paths as text. */
#ifndef CUBIND_PROTO_UTIL_PATH_H
#define CUBIND_PROTO_UTIL_PATH_H

#include "proto/util/bytes.h"

#include <limits.h>

/* Writes "dir/name". Returns 0 or -ENAMETOOLONG. */
int path_join(char out[PATH_MAX], const char *dir, const char *name);
/* Prefixes the working directory to a relative path. Returns 0 or -errno. */
int path_absolute(char out[PATH_MAX], const char *path);
/* Cuts off the last component, leaving "." or "/" at the least. */
void path_strip_last(char *path);
/* Adds to the first *len bytes of an absolute path, dropping "." and cancelling ".." as text. */
void path_fold_into(char *path, size_t *len, struct span text);

#endif
