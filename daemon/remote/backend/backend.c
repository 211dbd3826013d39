#include "daemon/remote/backend/ops.h"

#include "daemon/util/alloc.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define TRIES_MAX 7
#define FIRST_PAUSE_US 20000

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

	deadline->deadline_us = MIN(earned, most);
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

const char *backend_system_authorities(void)
{
	static const char *const places[] = {
		"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
		"/etc/pki/tls/certs/ca-bundle.crt", /* Red Hat, Amazon Linux */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
		"/etc/ssl/ca-bundle.pem", /* SUSE */
		"/etc/ssl/cert.pem", /* Alpine */
	};

	for (size_t i = 0; i < COUNT_OF(places); i++)
		if (access(places[i], R_OK) == 0)
			return places[i];
	return NULL;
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

static int refuse_unused_settings(const struct backend *backend, struct why *why)
{
	const struct config *config = backend->config;
	const char *scheme = backend->url.scheme;
	bool redis = text_starts_with(scheme, "redis"), s3 = strcmp(scheme, "s3") == 0;
	bool tls = s3 || text_list_has("rediss https", " ", scheme);
	const struct {
		bool unused;
		const char *flag;
	} settings[] = { { config->remote_lifetime && !redis, "lifetime" },
			 { config->remote_credentials && !s3, "credentials" },
			 { config->remote_virtual_host && !s3, "virtual-host" },
			 { config->remote_headers && redis, "header" },
			 { config->remote_cert && !tls, "cert" } };

	for (size_t i = 0; i < COUNT_OF(settings); i++)
		if (settings[i].unused)
			return why_set(why, -EINVAL, "--remote-%s does not apply to %s://",
				       settings[i].flag, scheme);
	return config->remote_key && !config->remote_cert
		       ? why_set(why, -EINVAL, "--remote-key goes with --remote-cert")
		       : 0;
}

int backend_new(struct backend **out, const struct config *config, struct why *why)
{
	struct backend *backend = calloc(1, sizeof(*backend));

	if (!backend)
		return why_set(why, -ENOMEM, "cannot use the remote: out of memory");
	backend->config = config;
	int r = url_parse(&backend->url, config->remote, &backend->arena, why);
	if (r == 0)
		r = choose_backend(backend, why);
	if (r == 0)
		r = refuse_unused_settings(backend, why);
	if (r == 0)
		r = backend->ops->prepare(backend, why);
	if (backend->arena.failed)
		r = why_set(why, -ENOMEM, "out of memory");
	if (r == 0) {
		*out = backend;
		return 0;
	}
	backend_free(backend);
	return why_set(why, r, "cannot use the remote: %s", why->text);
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
	struct backend_conn *link = must(calloc(1, backend->ops->link_size));

	link->backend = backend;
	return link;
}

void backend_conn_free(struct backend_conn *link)
{
	link->backend->ops->disconnect(link);
	free(link);
}

/*
 * Whether to try again after the outcome *r, which it settles if not. Pauses double, and are
 * spread so that nodes which were turned away together do not come back together.
 */
static bool pause_for_retry(struct backend_conn *link, int *r, unsigned *tries)
{
	uint64_t now = monotonic_us(), pause = (uint64_t)FIRST_PAUSE_US << *tries;
	uint64_t until = now + MAX(pause - now % (pause / 2), link->retry_after_us);
	int lasting = link->if_it_lasts ? link->if_it_lasts : -EREMOTEIO;

	link->retry_after_us = 0;
	link->if_it_lasts = 0;
	if (*r != -EAGAIN)
		return false;
	*r = lasting;
	if (++*tries == TRIES_MAX || until + pause / 2 >= link->deadline->deadline_us)
		return false;
	for (; now < until && deadline_step(link->deadline); now = monotonic_us())
		usleep((useconds_t)MIN(until - now, (uint64_t)DEADLINE_STEP_MS * 1000));
	return now >= until;
}

int backend_get(struct backend_conn *link, const char *name, struct buf *out)
{
	unsigned tries = 0;
	int r;

	do {
		out->len = 0;
		r = link->backend->ops->get(link, name, out);
	} while (pause_for_retry(link, &r, &tries));
	if (r == 0 && out->failed)
		return why_set(link->why, -ENOMEM, "out of memory");
	/* A server that will not be read from is of no use. */
	return r == BACKEND_REFUSED || r == BACKEND_UNWRITABLE ? -EACCES : r;
}

int backend_put(struct backend_conn *link, const char *name, struct span bytes)
{
	unsigned tries = 0;
	int r;

	if (bytes.len > LIMIT_REMOTE_OBJECT)
		return why_set(link->why, BACKEND_REFUSED, "an entry is over the limit of %zu MiB",
			       LIMIT_REMOTE_OBJECT / MIB);
	do
		r = link->backend->ops->put(link, name, bytes);
	while (pause_for_retry(link, &r, &tries));
	return r;
}

int backend_lease(struct backend_conn *link, const char *name, enum lease_action action)
{
	unsigned tries = 0;
	int r;

	do
		r = link->backend->ops->lease(link, name, action);
	while (pause_for_retry(link, &r, &tries));
	return r;
}
