/*
 * One run of a compiler, in a worker, for one client. The worker's questions go to that client
 * alone, and the daemon writes the trace from the answers that it passes on. The worker is not
 * trusted: it runs a compiler on text that anyone may have written.
 */
#ifndef CUBIND_DAEMON_REQUEST_JOB_H
#define CUBIND_DAEMON_REQUEST_JOB_H

#include "daemon/cache/memcache.h"
#include "daemon/prefix/staged.h"
#include "daemon/pool/scheduler.h"
#include "daemon/entry/submission.h"

/* Set the first three members, and initialise the list. */
struct jobs {
	struct forkservers *forkservers;
	struct prefixes *prefixes;
	struct scheduler *scheduler;

	struct list all;
};

/* With neither a variant nor a failure, another job should be tried. */
struct job_outcome {
	struct variant *made; /* with a reference for the owner */
	enum failure failure;
	const char *text;
	bool read_a_file; /* so another client's files might give another outcome */
};

/* What to compile, and for whom. It outlasts a job, as it may take several. */
struct job_spec {
	struct connection *client;
	struct submission *submission;
	struct slot *slot;
	struct buf label_digests;
	struct staging staging;
	uint64_t difference; /* check_difference's fingerprint for the likeliest variant; or 0 */
	/* Called once for each job that is not cancelled; perhaps before job_start returns. */
	void (*ended)(struct job_spec *spec, const struct job_outcome *outcome);

	/* These are kept by the jobs. */
	struct job *job; /* the one that is running; or NULL */
	struct lease *lease; /* in a job's place, for a client-made entry; or NULL */
	unsigned started;
	bool repeating; /* the next job does the same compile another way, and is not counted */
	unsigned lost_workers;
	struct blob *cwd; /* the client's, once it has told a job */
};

void job_start(struct jobs *jobs, struct job_spec *spec);
/* Whoever waits on the slot then starts over. */
void job_cancel(struct job *job);
/* Returns false if the answer is malformed. */
bool job_answered(struct job *job, const struct field *answer);
/* Whether a job is running whose result may suit `spec`, which has waited that long. */
bool job_may_suit(const struct job_spec *spec, uint64_t waited_ms);
/* How many compile ahead with no request waiting for them. */
size_t jobs_count_unawaited(const struct jobs *jobs);
/* Ends the latest of those, which is then queued again. Returns false if there is none. */
bool jobs_preempt(struct jobs *jobs);
/* Enforces the limits on time. */
void jobs_tick(struct jobs *jobs);

#endif
