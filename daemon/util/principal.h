/* Who is asking, and what they may do. */
#ifndef CUBIND_DAEMON_UTIL_PRINCIPAL_H
#define CUBIND_DAEMON_UTIL_PRINCIPAL_H

#include <stdbool.h>
#include <stdint.h>

/* What entries, viewers and misses are stored under. For a user of this machine it is the uid. */
typedef int64_t principal_id;

/* As an owner, everybody is served. As a viewer, everything is seen. */
#define PRINCIPAL_ANYONE ((principal_id)-1)
/* This bit is set in the id of a client in another container. */
#define PRINCIPAL_IN_CONTAINER ((principal_id)1 << 62)

struct principal {
	principal_id id;
	uint32_t uid;
	bool is_administrator;
	bool shares; /* what its clients make may be served to others, signed and uploaded */
};

static inline principal_id principal_as_viewer(const struct principal *who)
{
	return who->is_administrator ? PRINCIPAL_ANYONE : who->id;
}

static inline principal_id principal_as_owner(const struct principal *who)
{
	return who->shares ? PRINCIPAL_ANYONE : who->id;
}

#endif
