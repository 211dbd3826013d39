/*
 * What an engine has to supply. Each loads its library in `prepare`: libcurl brings thirty more
 * with it, which would slow the start of every daemon and double its size.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_OPS_H
#define CUBIND_DAEMON_REMOTE_BACKEND_OPS_H

#include "daemon/remote/backend/backend.h"
#include "proto/util/dynlib.h"
#include "proto/util/url.h"

struct backend {
	const struct backend_ops *ops;
	const struct config *config;
	struct url url;
	struct arena arena;
	void *settings; /* the backend's, in the arena */
};

struct backend_ops {
	size_t link_size; /* a new link is all zero */
	int (*prepare)(struct backend *backend, struct why *why);
	void (*unprepare)(struct backend *backend); /* may be NULL */
	void (*disconnect)(struct backend_conn *link);
	int (*get)(struct backend_conn *link, const char *name, struct buf *out);
	int (*put)(struct backend_conn *link, const char *name, struct span bytes);
	/* May be NULL. */
	int (*lease)(struct backend_conn *link, const char *name, enum lease_action action);
};

extern const struct backend_ops redis_ops; /* if HAVE_HIREDIS */
extern const struct backend_ops http_ops; /* if HAVE_CURL */

/* The first of the variables that is set and not empty, copied into the arena; or NULL. */
const char *backend_variable(struct backend *backend, const char *name, const char *other_name);

/* This machine's file of certificate authorities, or NULL. A carried library looks elsewhere. */
const char *backend_system_authorities(void);

#endif
