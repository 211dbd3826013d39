#include "daemon/remote/backend/ops.h"

#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_HIREDIS
#define REDIS_BACKEND (&redis_ops)
#else
#define REDIS_BACKEND NULL
#endif
#ifdef HAVE_CURL
#define HTTP_BACKEND (&http_ops)
#else
#define HTTP_BACKEND NULL
#endif

static const struct {
	const char *scheme;
	const struct backend_ops *ops;
	const char *library;
} schemes[] = {
	{ "redis", REDIS_BACKEND, "hiredis" }, { "rediss", REDIS_BACKEND, "hiredis" },
	{ "s3", HTTP_BACKEND, "libcurl" },     { "http", HTTP_BACKEND, "libcurl" },
	{ "https", HTTP_BACKEND, "libcurl" },
};

void deadline_start(struct deadline *deadline)
{
	deadline->deadline_us = monotonic_us() + deadline->timeout_us;
}

void deadline_earn(struct deadline *deadline, size_t bytes)
{
	uint64_t earned = deadline->deadline_us + bytes;
	uint64_t most = monotonic_us() + deadline->timeout_us;

	deadline->deadline_us = earned < most ? earned : most;
}

int deadline_step(const struct deadline *deadline)
{
	uint64_t now = monotonic_us(), end = deadline->deadline_us;

	if (now >= end || (deadline->stop && *deadline->stop))
		return 0;
	uint64_t left = (end - now + 999) / 1000;
	return left < DEADLINE_STEP_MS ? (int)left : DEADLINE_STEP_MS;
}

const char *backend_variable(struct backend *backend, const char *name, const char *other_name)
{
	const char *value = getenv(name);

	if ((!value || !*value) && other_name)
		value = getenv(other_name);
	return value && *value ? arena_text(&backend->arena, value) : NULL;
}

static int choose_backend(struct backend *backend, struct why *why)
{
	for (size_t i = 0; i < COUNT_OF(schemes); i++) {
		if (strcmp(backend->url.scheme, schemes[i].scheme) != 0)
			continue;
		backend->ops = schemes[i].ops;
		if (!backend->ops)
			return why_set(why, -ENOTSUP,
				       "%s:// needs %s, which this build was made without",
				       schemes[i].scheme, schemes[i].library);
		return 0;
	}
	return why_set(why, -EINVAL,
		       "the URL must begin with redis://, rediss://, s3://, http:// or https://");
}

int backend_new(struct backend **out, const char *url, struct why *why)
{
	struct backend *backend = calloc(1, sizeof(*backend));

	*out = NULL;
	if (!backend)
		return why_set(why, -ENOMEM, "out of memory");
	int r = url_parse(&backend->url, url, &backend->arena, why);
	if (r == 0)
		r = choose_backend(backend, why);
	if (r == 0)
		r = backend->ops->prepare(backend, why);
	if (backend->arena.failed)
		r = why_set(why, -ENOMEM, "out of memory");
	if (r < 0)
		backend_free(backend);
	else
		*out = backend;
	return r;
}

void backend_free(struct backend *backend)
{
	if (!backend)
		return;
	if (backend->settings && backend->ops->unprepare)
		backend->ops->unprepare(backend);
	arena_deinit(&backend->arena);
	free(backend);
}

const char *backend_label(const struct backend *backend)
{
	return backend->url.label;
}

bool backend_has_leases(const struct backend *backend)
{
	return backend->ops->lease != NULL;
}

struct backend_conn *backend_conn_new(const struct backend *backend)
{
	struct backend_conn *link = calloc(1, backend->ops->link_size);

	if (link)
		link->backend = backend;
	return link;
}

void backend_conn_free(struct backend_conn *link)
{
	if (link)
		link->backend->ops->disconnect(link);
	free(link);
}

int backend_get(struct backend_conn *link, const char *name, struct buf *out,
		struct deadline *deadline, struct why *why)
{
	out->len = 0;
	int r = link->backend->ops->get(link, name, out, deadline, why);
	if (r == 0 && out->failed)
		return why_set(why, -ENOMEM, "out of memory");
	/* A server that will not be read from is of no use. */
	return r == BACKEND_REFUSED ? -EACCES : r;
}

int backend_put(struct backend_conn *link, const char *name, struct span bytes,
		struct deadline *deadline, struct why *why)
{
	if (bytes.len > LIMIT_REMOTE_OBJECT)
		return why_set(why, BACKEND_REFUSED, "an entry is over the limit of %zu MiB",
			       LIMIT_REMOTE_OBJECT / MIB);
	return link->backend->ops->put(link, name, bytes, deadline, why);
}

int backend_lease(struct backend_conn *link, const char *name, enum lease_action action,
		  unsigned milliseconds, struct deadline *deadline, struct why *why)
{
	return link->backend->ops->lease(link, name, action, milliseconds, deadline, why);
}
