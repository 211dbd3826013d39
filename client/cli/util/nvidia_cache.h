/*
 * NVIDIA's own cache serves what cubind cannot reach: cuDNN's compiles, and PTX that is given to
 * the driver. It lies in the home, which a container loses; so it is kept under CUBIND_DIR if that
 * is set.
 */
#ifndef CUBIND_CLIENT_CLI_UTIL_NVIDIA_CACHE_H
#define CUBIND_CLIENT_CLI_UTIL_NVIDIA_CACHE_H

#include "proto/util/path.h"

#define NVIDIA_CACHE_VARIABLE "CUDA_CACHE_PATH"

/* Returns false if CUBIND_DIR is not set, or is another user's. */
bool nvidia_cache_locate(char path[PATH_MAX]);
uint64_t nvidia_cache_size(const char *path);
/* Returns 0 or -errno. */
int nvidia_cache_clear(const char *path);

#endif
