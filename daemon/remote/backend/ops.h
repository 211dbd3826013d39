/*
 * What an engine has to supply. Each loads its library in `prepare`: libcurl brings thirty more
 * with it, which would slow the start of every daemon and double its size.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_OPS_H
#define CUBIND_DAEMON_REMOTE_BACKEND_OPS_H

#include "daemon/remote/backend/backend.h"
#include "daemon/remote/backend/url.h"
#include "proto/util/dynlib.h"

struct remote {
	const struct remote_backend *backend;
	struct url url;
	struct arena arena;
	void *settings; /* the backend's, in the arena */
};

/* The start of each backend's own connection. */
struct remote_link {
	const struct remote *remote;
};

struct remote_backend {
	size_t link_size; /* a new link is all zero */
	int (*prepare)(struct remote *remote, struct why *why);
	void (*unprepare)(struct remote *remote); /* may be NULL */
	void (*disconnect)(struct remote_link *link);
	int (*get)(struct remote_link *link, const char *name, struct buf *out,
		   struct patience *patience, struct why *why);
	int (*put)(struct remote_link *link, const char *name, struct span bytes,
		   struct patience *patience, struct why *why);
	/* May be NULL. */
	int (*lease)(struct remote_link *link, const char *name, enum lease_action action,
		     unsigned milliseconds, struct patience *patience, struct why *why);
};

extern const struct remote_backend redis_backend; /* if HAVE_HIREDIS */
extern const struct remote_backend http_backend; /* if HAVE_CURL */

/* The first of the variables that is set and not empty, copied into the arena; or NULL. */
const char *remote_variable(struct remote *remote, const char *name, const char *other_name);

#endif
