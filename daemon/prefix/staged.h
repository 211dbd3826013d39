/*
 * One job's staged compile: which plan it follows, at which pauses it leaves a prefix, and how it
 * is to be tried again if it goes wrong.
 */
#ifndef CUBIND_DAEMON_PREFIX_STAGED_H
#define CUBIND_DAEMON_PREFIX_STAGED_H

#include "daemon/prefix/choice.h"

/* What outlasts a job, as a request may take several. */
struct staging {
	struct cuts cuts; /* none for a plain compile */
	unsigned restrictions; /* those that its own doubts have added */
};

/* All zero is a plain compile. */
struct staged {
	struct prefixes *prefixes;
	struct staging *staging;
	uint64_t hint_key;
	bool repeats; /* the user has had a miss with this lead before */
	struct plan plan;
	struct prefix_choice choice;
	size_t given; /* how many stages the worker has had */
	size_t bytes_kept; /* of the headers that the latest prefix holds */
	struct prefix *made[CUTS_MAX];
	size_t made_count;
};

void staged_begin(struct staged *staged, struct prefixes *prefixes, struct staging *staging,
		  const struct request *request, uint64_t principal);
void staged_deinit(struct staged *staged);

/* Whether the worker is yet to be given its last stage. */
bool staged_is_unfinished(const struct staged *staged);
/* Has the chosen prefix fork the job's worker. Returns its socket, or -1. */
int staged_fork(struct staged *staged, struct worker *worker);
/* At a pause that the worker has reached by itself: leaves a prefix if that is worth its memory. */
void staged_keep(struct staged *staged, const struct file_proxy *proxy, const struct worker *worker,
		 struct channel *channel);

/* After any job that gave a result. Returns false if that may not be a plain compile's. */
bool staged_accept(struct staged *staged, const struct result *result);
/* Restricts the request's next job, after a doubt or any enum failure. */
void staged_restrict(struct staged *staged, int failure);

#endif
