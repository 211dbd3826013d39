/*
 * Makes a prefix in the background, from a plain compile that has just ended, in two runs.
 *
 * The first worker sees only the prefix's text, and its files as that compile saw them. So the
 * image follows from nothing but what a later user of it has too. The second is a trial: it does
 * that compile again, from the image, which is kept only if the whole result is the same.
 * A prefix that hoists has a run before these, for the probe of typedefs.h.
 */
#ifndef CUBIND_DAEMON_PCH_BUILDER_H
#define CUBIND_DAEMON_PCH_BUILDER_H

#include "daemon/pch/prefix.h"
#include "daemon/entry/submission.h"
#include "daemon/entry/variant.h"
#include "daemon/pch/cuts.h"
#include "daemon/trace/snapshot.h"

/*
 * `plain` is the submission's result. Takes over the snapshot. The mark is cleared, and becomes
 * MARK_REFUSED if the prefix turns out to be of no use.
 */
void builder_start(struct prefixes *prefixes, struct submission *submission, struct variant *plain,
		   const struct cut *cut, uint64_t mark, struct snapshot *snapshot);

/* Enforces the limit on time. Both are harmless if nothing is being made. */
void builder_tick(struct prefixes *prefixes);
void builder_cancel(struct prefixes *prefixes);

#endif
