/* How a request, or its files, differ from those of an entry. Any thread may call these. */
#ifndef CUBIND_DAEMON_EXPLAIN_DIFF_H
#define CUBIND_DAEMON_EXPLAIN_DIFF_H

#include "daemon/explain/report.h"
#include "daemon/explain/provenance.h"
#include "proto/trace.h"

/* What is known of a request. An imported entry, or one of an earlier release, has only a label. */
struct diff_side {
	struct span label;
	const struct provenance *provenance; /* perhaps an empty one */
};

/* For two keys. It always finds a difference, and gives the weightiest first. */
void diff_requests(struct report *report, struct diff_side now, struct diff_side was);

/*
 * For two variants of one key. It always finds a difference, and gives the earliest first.
 * `stopped_at` is the path at which the lookup left the latest variant's trace; or NULL.
 */
void diff_traces(struct report *report, const struct trace *now, const struct trace *was,
		 const struct roots *roots, const char *stopped_at);

#endif
