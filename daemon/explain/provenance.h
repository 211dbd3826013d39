/*
 * What the store keeps of the request that made an entry, for `explain`, `show` and `verify
 * --recompile`. It plays no part in a hit, and goes into no bundle and to no remote.
 *
 * It is a run of fields: the outline, which is the request with a SHA-256 in hex in place of the
 * source and of each header or link input; the request itself, if it is small enough; and where
 * the client had its compiler and its files, which is for that user and the administrator alone.
 */
#ifndef CUBIND_DAEMON_EXPLAIN_PROVENANCE_H
#define CUBIND_DAEMON_EXPLAIN_PROVENANCE_H

#include "daemon/util/principal.h"
#include "proto/request.h"
#include "proto/roots.h"

/* All zero is an empty one. It points into its encoding. */
struct provenance {
	struct request outline; /* its kind is 0 if there is none */
	struct request whole; /* likewise */
	struct span places; /* TAG_LIBRARY, TAG_CWD and TAG_ROOT...; empty for other users */
	struct roots roots;
	struct arena arena;
};

/*
 * From a MSG_COMPILE; `cwd` may be NULL. Returns how much of `out` is a provenance without the
 * whole request, which comes last; or 0 if memory ran out.
 */
size_t provenance_write(struct buf *out, struct span message, const struct request *request,
			principal_id viewer, const char *cwd);

/* As `viewer`, a principal or PRINCIPAL_ANYONE, may see it. What is missing or malformed is left
 * empty. */
void provenance_read(struct provenance *provenance, struct span bytes, principal_id viewer);
void provenance_deinit(struct provenance *provenance);

#endif
