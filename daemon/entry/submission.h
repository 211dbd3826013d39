/* A MSG_COMPILE, copied and decoded. Once it has its key it never changes. */
#ifndef CUBIND_DAEMON_ENTRY_SUBMISSION_H
#define CUBIND_DAEMON_ENTRY_SUBMISSION_H

#include "daemon/util/principal.h"
#include "proto/trace.h"
#include "proto/request.h"

struct submission {
	unsigned refs; /* the loop's */
	struct principal from;
	uint64_t flags; /* enum compile_flag */
	uint64_t arrived_us;
	struct request request;
	struct span encoded; /* the canonical request */
	const char *library; /* the client's copy of the compiler; or NULL */
	const char *service; /* or NULL */
	int64_t started_us; /* when this run of the service began */
	uint8_t key[DIGEST_SIZE]; /* left to the caller, as hashing may take long */
	struct span message; /* follows this struct, and holds all that it points to */
};

/* Returns as request_decode does. */
int submission_new(struct submission **out, struct span message, const struct principal *from,
		   struct why *why);
struct submission *submission_ref(struct submission *submission);
void submission_unref(struct submission *submission);

#endif
