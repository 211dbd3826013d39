/* Where an s3:// or http(s):// remote lies, and the credentials for it. */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_HTTP_CONFIG_H
#define CUBIND_DAEMON_REMOTE_BACKEND_HTTP_CONFIG_H

#include "daemon/remote/backend/ops.h"

/* NULL where there is none. */
struct http_target {
	const char *base; /* an object's URL is this, "/", its name and the query */
	const char *query; /* never NULL */
	const char *user; /* or an access key's id */
	const char *password; /* or its secret */
	const char *signing_region; /* if requests are signed, as for S3 */
	const char *session_token;
	const char *authorities; /* a file of certificates */
	const char *authorities_dir;
	struct credential_source *credentials; /* in place of the user, password and token */
};

/*
 * Reads the settings and the variables, and nothing else: no file of profiles, and no metadata
 * service. Returns 0 or -EINVAL; a lack of memory shows in the remote's arena.
 */
int http_target_settle(struct http_target *target, struct backend *backend, struct why *why);

#endif
