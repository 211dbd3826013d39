#include "daemon/remote/backend/http_config.h"

#include <errno.h>
#include <string.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
/* What SigV4 signs as it is written. */
#define UNRESERVED LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._~"

static bool made_of(const char *text, const char *characters)
{
	return text[strspn(text, characters)] == 0;
}

static int locate_bucket(struct http_target *target, struct backend *backend, const char *region,
			 struct why *why)
{
	const char *endpoint = backend_variable(backend, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
	const char *domain = text_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
	const char *bucket = backend->url.host, *prefix = backend->url.path;
	struct url parsed;

	if (endpoint && url_parse(&parsed, endpoint, &backend->arena, why) < 0)
		return why_set(why, -EINVAL, "AWS_ENDPOINT_URL: %s", why->text);
	if (endpoint && strcmp(parsed.scheme, "http") != 0 && strcmp(parsed.scheme, "https") != 0)
		return why_set(why, -EINVAL,
			       "AWS_ENDPOINT_URL must begin with http:// or https://");

	if (endpoint && backend->config->remote_virtual_host &&
	    (parsed.authority[0] == '[' || made_of(parsed.host, "0123456789.")))
		return why_set(why, -EINVAL,
			       "--remote-virtual-host needs a host name in AWS_ENDPOINT_URL");

	if (endpoint && backend->config->remote_virtual_host)
		target->base = arena_printf(&backend->arena, "%s://%s.%s%s%s", parsed.scheme,
					    bucket, parsed.authority, parsed.path, prefix);
	else if (endpoint)
		target->base =
			arena_printf(&backend->arena, "%s/%s%s", parsed.label, bucket, prefix);
	else if (made_of(bucket, LOWER_AND_DIGITS "-"))
		target->base = arena_printf(&backend->arena, "https://%s.s3.%s.%s%s", bucket,
					    region, domain, prefix);
	else /* Amazon's certificate does not cover a name with dots. */
		target->base = arena_printf(&backend->arena, "https://s3.%s.%s/%s%s", region,
					    domain, bucket, prefix);
	return 0;
}

static int settle_s3(struct http_target *target, struct backend *backend, struct why *why)
{
	const char *region = backend_variable(backend, "AWS_REGION", "AWS_DEFAULT_REGION");
	const struct url *url = &backend->url;

	if (url->user || url->password || url->port || url->query[0] ||
	    !made_of(url->authority, UNRESERVED) || !made_of(url->path, UNRESERVED "/"))
		return why_set(
			why, -EINVAL,
			"write s3://BUCKET/PREFIX, in letters, digits and \"-._~/\"; the server "
			"goes in AWS_ENDPOINT_URL, and the credentials in AWS_ACCESS_KEY_ID "
			"and AWS_SECRET_ACCESS_KEY");
	if (!region)
		region = "us-east-1";
	if (!made_of(region, UNRESERVED))
		return why_set(why, -EINVAL, "AWS_REGION is not the name of a region");

	if (!backend->config->remote_credentials) {
		target->user = backend_variable(backend, "AWS_ACCESS_KEY_ID", NULL);
		target->password = backend_variable(backend, "AWS_SECRET_ACCESS_KEY", NULL);
	}
	if (!target->user != !target->password)
		return why_set(why, -EINVAL,
			       "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
	if (target->user || backend->config->remote_credentials)
		target->signing_region = region;
	if (target->user) {
		target->session_token = backend_variable(backend, "AWS_SESSION_TOKEN", NULL);
		/* Both go into headers. */
		if (strpbrk(target->user, "\r\n") ||
		    (target->session_token && strpbrk(target->session_token, "\r\n")))
			return why_set(
				why, -EINVAL,
				"AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN has a line end in it");
	}
	target->authorities = backend_variable(backend, "AWS_CA_BUNDLE", NULL);
	return locate_bucket(target, backend, region, why);
}

static int check_headers(const char *lines, struct why *why)
{
	for (const char *line = lines; line && *line; line = strchr(line, '\n') + 1) {
		size_t name = strspn(line, UNRESERVED);
		if (*line != '\n' &&
		    (!name || line[name] != ':' || line[strcspn(line, "\r\n")] == '\r'))
			return why_set(why, -EINVAL, "--remote-header takes \"Name: value\"");
	}
	return 0;
}

int http_target_settle(struct http_target *target, struct backend *backend, struct why *why)
{
	const struct url *url = &backend->url;

	*target = (struct http_target){ .base = url->label,
					.query = url->query,
					.user = url->user,
					.password = url->password };
	int r = strcmp(url->scheme, "s3") == 0 ? settle_s3(target, backend, why) : 0;
	if (!target->authorities)
		target->authorities = backend_variable(backend, "CURL_CA_BUNDLE", "SSL_CERT_FILE");
	if (!target->authorities)
		target->authorities = backend_system_authorities();
	target->authorities_dir = backend_variable(backend, "SSL_CERT_DIR", NULL);
	return r < 0 ? r : check_headers(backend->config->remote_headers, why);
}
