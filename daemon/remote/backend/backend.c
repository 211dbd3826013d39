#include "daemon/remote/backend/ops.h"

#include "proto/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_HIREDIS
#define REDIS_BACKEND (&redis_backend)
#else
#define REDIS_BACKEND NULL
#endif
#ifdef HAVE_CURL
#define HTTP_BACKEND (&http_backend)
#else
#define HTTP_BACKEND NULL
#endif

static const struct {
	const char *scheme;
	const struct remote_backend *backend;
	const char *library;
} schemes[] = {
	{ "redis", REDIS_BACKEND, "hiredis" }, { "rediss", REDIS_BACKEND, "hiredis" },
	{ "s3", HTTP_BACKEND, "libcurl" },     { "http", HTTP_BACKEND, "libcurl" },
	{ "https", HTTP_BACKEND, "libcurl" },
};

void patience_start(struct patience *patience)
{
	patience->deadline_us = monotonic_us() + patience->timeout_us;
}

void patience_earn(struct patience *patience, size_t bytes)
{
	uint64_t earned = patience->deadline_us + bytes;
	uint64_t most = monotonic_us() + patience->timeout_us;

	patience->deadline_us = earned < most ? earned : most;
}

int patience_step(const struct patience *patience)
{
	uint64_t now = monotonic_us(), deadline = patience->deadline_us;

	if (now >= deadline || (patience->stop && *patience->stop))
		return 0;
	uint64_t left = (deadline - now + 999) / 1000;
	return left < PATIENCE_STEP_MS ? (int)left : PATIENCE_STEP_MS;
}

const char *remote_variable(struct remote *remote, const char *name, const char *other_name)
{
	const char *value = getenv(name);

	if ((!value || !*value) && other_name)
		value = getenv(other_name);
	return value && *value ? arena_text(&remote->arena, value) : NULL;
}

static int choose_backend(struct remote *remote, struct why *why)
{
	for (size_t i = 0; i < COUNT_OF(schemes); i++) {
		if (strcmp(remote->url.scheme, schemes[i].scheme) != 0)
			continue;
		remote->backend = schemes[i].backend;
		if (!remote->backend)
			return why_set(why, -ENOTSUP,
				       "%s:// needs %s, which this build was made without",
				       schemes[i].scheme, schemes[i].library);
		return 0;
	}
	return why_set(why, -EINVAL,
		       "the URL must begin with redis://, rediss://, s3://, http:// or https://");
}

int remote_new(struct remote **out, const char *url, struct why *why)
{
	struct remote *remote = calloc(1, sizeof(*remote));

	*out = NULL;
	if (!remote)
		return why_set(why, -ENOMEM, "out of memory");
	int r = url_parse(&remote->url, url, &remote->arena, why);
	if (r == 0)
		r = choose_backend(remote, why);
	if (r == 0)
		r = remote->backend->prepare(remote, why);
	if (remote->arena.failed)
		r = why_set(why, -ENOMEM, "out of memory");
	if (r < 0)
		remote_free(remote);
	else
		*out = remote;
	return r;
}

void remote_free(struct remote *remote)
{
	if (!remote)
		return;
	if (remote->settings && remote->backend->unprepare)
		remote->backend->unprepare(remote);
	arena_deinit(&remote->arena);
	free(remote);
}

const char *remote_label(const struct remote *remote)
{
	return remote->url.label;
}

bool remote_has_leases(const struct remote *remote)
{
	return remote->backend->lease != NULL;
}

struct remote_link *remote_link_new(const struct remote *remote)
{
	struct remote_link *link = calloc(1, remote->backend->link_size);

	if (link)
		link->remote = remote;
	return link;
}

void remote_link_free(struct remote_link *link)
{
	if (link)
		link->remote->backend->disconnect(link);
	free(link);
}

int remote_get(struct remote_link *link, const char *name, struct buf *out,
	       struct patience *patience, struct why *why)
{
	out->len = 0;
	int r = link->remote->backend->get(link, name, out, patience, why);
	if (r == 0 && out->failed)
		return why_set(why, -ENOMEM, "out of memory");
	/* A server that will not be read from is of no use. */
	return r == REMOTE_REFUSED ? -EACCES : r;
}

int remote_put(struct remote_link *link, const char *name, struct span bytes,
	       struct patience *patience, struct why *why)
{
	if (bytes.len > LIMIT_REMOTE_OBJECT)
		return why_set(why, REMOTE_REFUSED, "an entry is over the limit of %zu MiB",
			       LIMIT_REMOTE_OBJECT / MIB);
	return link->remote->backend->put(link, name, bytes, patience, why);
}

int remote_lease(struct remote_link *link, const char *name, enum lease_action action,
		 unsigned milliseconds, struct patience *patience, struct why *why)
{
	return link->remote->backend->lease(link, name, action, milliseconds, patience, why);
}
