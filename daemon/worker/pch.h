/*
 * NVRTC's precompiled headers, without a file system. The file is a descriptor from the daemon,
 * and holds an image of the compiler's memory, which is good only at the same address in a fork of
 * the same fork server.
 */
#ifndef CUBIND_DAEMON_WORKER_PCH_H
#define CUBIND_DAEMON_WORKER_PCH_H

#include "compiler/run.h"

#include <stdio.h>
#include <sys/stat.h>

/*
 * Does as the order says, if it says anything: adds to the request's options, and takes over
 * `image`. Like pch_end, it ends the job if anything is amiss.
 */
void pch_begin(const struct loaded_compiler *compiler, struct request *request, struct span order,
	       int image);
/* Vouches for the result, and adds to the reply what the daemon needs to know. */
void pch_end(const struct result *result, struct buf *reply);

/* For the hooks. Whether the path is one of this module's, and then what is there. */
bool pch_owns(const char *path);
int pch_stat(const char *path, struct stat *st);
FILE *pch_open(const char *path);
/* Adjusts the arguments of an mmap. */
void pch_place(void **at, size_t len, int *flags, int *fd);

#endif
