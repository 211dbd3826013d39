/* Paths as text. */
#ifndef CUBIND_PROTO_UTIL_PATH_H
#define CUBIND_PROTO_UTIL_PATH_H

#include "proto/util/bytes.h"

#include <limits.h>

/* Writes "dir/name". Returns 0 or -ENAMETOOLONG. */
int path_join(char out[PATH_MAX], const char *dir, const char *name);
/* Prefixes the working directory to a relative path. Returns 0 or -errno. */
int path_absolute(char out[PATH_MAX], const char *path);
/*
 * For a setting, which an env file or a unit passes with no shell to expand it: puts the home
 * directory in place of a leading ~, ~USER, $HOME or ${HOME}. Gives `path` itself if it has none,
 * or else `out`; or NULL, with errno set.
 */
const char *path_expand_home(char out[PATH_MAX], const char *path);
/* path_expand_home, and then path_absolute. */
int path_of_setting(char out[PATH_MAX], const char *path);
/* Cuts off the last component, leaving "." or "/" at the least. */
void path_strip_last(char *path);
/* Adds to the first *len bytes of an absolute path, dropping "." and cancelling ".." as text. */
void path_fold_into(char *path, size_t *len, struct span text);

/* As mkdir -p, for the owner alone. Returns 0 or -errno, and leaves `dir` as it was. */
int path_make_dirs(char *dir);

#endif
