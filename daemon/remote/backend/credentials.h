/*
 * S3 credentials from a command that prints them, as AWS's credential_process does. A thread runs
 * it at the first need, and again before they expire.
 */
#ifndef CUBIND_DAEMON_REMOTE_BACKEND_CREDENTIALS_H
#define CUBIND_DAEMON_REMOTE_BACKEND_CREDENTIALS_H

#include "daemon/remote/backend/backend.h"

struct credentials {
	char key_id[256];
	char secret[256];
	char token[8192]; /* or empty */
	int64_t expiry_us; /* on the wall clock; 0 for never */
};

struct credential_source;

/* Borrows the command. */
struct credential_source *credential_source_new(const char *command);
void credential_source_free(struct credential_source *source);

/* Any thread. Waits, until the deadline at most, if none are valid. Returns 0 or -errno. */
int credentials_get(struct credential_source *source, struct credentials *out,
		    const struct deadline *deadline, struct why *why);
/* The server says that these have expired. */
void credentials_reject(struct credential_source *source, const struct credentials *used);

/* From the command's output. Returns 0 or -EBADMSG, and never quotes it. */
int credentials_parse(struct credentials *out, const char *json, struct why *why);

#endif
