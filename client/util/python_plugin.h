/* How Triton is led to cubind's cache manager, which is client/triton/cubind_triton.py. */
#ifndef CUBIND_CLIENT_UTIL_PYTHON_PLUGIN_H
#define CUBIND_CLIENT_UTIL_PYTHON_PLUGIN_H

#include "proto/util/path.h"

#define MANAGER_VARIABLE "TRITON_CACHE_MANAGER"
#define MANAGER_NAME "cubind_triton:Manager"
/* Set to a pid, while the compilers that this process starts are part of an entry of its own. */
#define INSIDE_VARIABLE "CUBIND_INSIDE"

/* Whether MANAGER_VARIABLE names ours. */
bool python_plugin_is_chosen(void);
/* The directory that has its module and nothing else. Returns false if that is not installed. */
bool python_plugin_find(char dir[PATH_MAX]);

#endif
