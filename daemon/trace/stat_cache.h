/*
 * Maps a file's stamp to the digest of its contents, so that a hit need not read the file. It is
 * never stored, and never shared between users, so nobody is trusted about another's file.
 */
#ifndef CUBIND_DAEMON_TRACE_STAT_CACHE_H
#define CUBIND_DAEMON_TRACE_STAT_CACHE_H

#include "daemon/net/connection.h"

/* Hashes contents that the client has sent, and remembers the stamp that came with them. */
void stat_cache_learn(struct connection *client, const struct stamp *stamp, struct span contents,
		      uint8_t digest[DIGEST_SIZE]);
/* The digest of the file with that stamp, if this user has sent the file; or NULL. */
const uint8_t *stat_cache_recall(struct connection *client, const struct stamp *stamp);

#endif
