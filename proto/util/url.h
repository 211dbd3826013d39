/* Splits a URL that may hold a password. Errors never quote it. */
#ifndef CUBIND_PROTO_UTIL_URL_H
#define CUBIND_PROTO_UTIL_URL_H

#include "proto/util/arena.h"
#include "proto/util/why.h"

struct url {
	const char *scheme;
	const char *user; /* decoded; NULL if absent or empty */
	const char *password; /* likewise */
	const char *authority; /* "host:port", as written */
	const char *host; /* without the brackets of an IPv6 address */
	const char *port; /* or NULL */
	const char *path; /* as written, without slashes at its end: empty, or "/..." */
	const char *query; /* empty, or "?..." */
	const char *label; /* scheme, authority and path: fit to be shown */
};

/* All is allocated in the arena. Returns 0, -EINVAL or -ENOMEM. */
int url_parse(struct url *url, const char *text, struct arena *arena, struct why *why);

#endif
