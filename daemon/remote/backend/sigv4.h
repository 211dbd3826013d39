/*
 * AWS's Signature Version 4, for S3. libcurl has its own, but before 7.86 it signs too few headers,
 * and later releases put a header after one whose name begins with its own, which S3 refuses.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_SIGV4_H
#define CUBIND_DAEMON_REMOTE_BACKEND_SIGV4_H

#include "proto/util/bytes.h"

#include <time.h>

struct sigv4_request {
	const char *method;
	const char *url; /* with no query, and a path that needs no escapes */
	struct span payload;
	const char *region;
	const char *key_id;
	const char *secret;
	const char *token; /* NULL or empty if there is none */
	time_t now;
};

/*
 * `headers` has a line "Name: value" for each header of the request. Adds those that S3 needs, and
 * an Authorization that covers them all. A lack of memory shows in the buf.
 */
void sigv4_sign(const struct sigv4_request *request, struct buf *headers);

#endif
