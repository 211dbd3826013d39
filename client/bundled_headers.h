/* NVRTC's --use-bundled-headers=DIR, which writes files and so cannot run in a worker. */
#ifndef CUBIND_CLIENT_BUNDLED_HEADERS_H
#define CUBIND_CLIENT_BUNDLED_HEADERS_H

#include "compiler/build.h"
#include "proto/arena.h"
#include "proto/request.h"

/*
 * Has the caller's NVRTC install the headers, as the option would, and puts the -I options that it
 * stands for in its place. Does nothing where NVRTC would refuse the option. Returns 0 or -errno.
 */
int bundled_headers_install(struct request *request, const struct compiler_build *build,
			    struct arena *arena, struct why *why);

#endif
