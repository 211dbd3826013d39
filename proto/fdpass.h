/* Bytes on a Unix socket, with a descriptor attached. These return as send and recv do. */
#ifndef CUBIND_PROTO_FDPASS_H
#define CUBIND_PROTO_FDPASS_H

#include "proto/util/bytes.h"

#include <sys/types.h>

/* Never waits, nor raises SIGPIPE. Attaches a copy of `passed`, unless that is -1. */
ssize_t fdpass_send(int fd, struct span bytes, int passed);

/* *passed is a descriptor that the caller now owns, or -1. */
ssize_t fdpass_receive(int fd, void *room, size_t size, int *passed);
/* Likewise for the next byte, which is left to be read. Never waits. */
ssize_t fdpass_peek(int fd, int *passed);

#endif
