/*
 * Where a daemon keeps its store and its socket. Client and daemon must reach the same answer,
 * so the rules live here.
 */
#ifndef CUBIND_PROTO_LOCATION_H
#define CUBIND_PROTO_LOCATION_H

#include "proto/util/bytes.h"
#include "proto/util/why.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define SYSTEM_SOCKET "/run/cubind/socket"
#define SYSTEM_DIR "/var/cache/cubind"
#define SOCKET_NAME "socket"

struct location {
	char dir[PATH_MAX];
	bool parent_is_shared; /* others may be able to put another directory in its place */
	char note[512]; /* why the usual directory was passed over; or empty */
};

/*
 * Settles on a directory and creates it: `given`, or if that is NULL the user's own. The
 * directory belongs to the caller and nobody else can write to it. If `given` is shared, as a
 * volume's root is, the directory is a private one inside it. Returns 0 or -errno.
 */
int location_prepare(struct location *place, const char *given, struct why *why);

/* Where location_prepare would put `given`, without creating or checking anything. */
int location_locate(struct location *place, const char *given);

/* Both work for a path longer than a sockaddr_un holds. Return 0 or -errno. */
int location_connect(int fd, const char *socket_path);
int location_bind(int fd, const char *socket_path);
bool location_listening(const char *socket_path);

#endif
