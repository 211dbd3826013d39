/* Puts a record's calls and commands to the cache again, side by side, for other archs or another
 * toolkit. */
#ifndef CUBIND_CLIENT_RECORD_REPLAY_H
#define CUBIND_CLIENT_RECORD_REPLAY_H

#include "client/record/retarget.h"

#define REPLAY_TICK_US 200000

enum replay_end {
	REPLAY_SERVED, /* a compile error counts, if the recorded call ended in one too */
	REPLAY_ABSENT, /* with `lookup_only`: not in the cache */
	REPLAY_FAILED,
};

/* What became of one call or command for one arch. */
struct replay_outcome {
	const struct record_call *call; /* NULL for a command */
	const struct record_entry *recorded; /* what that command made then; NULL for a call */
	bool is_retargeted; /* the command is for another arch than it was */
	struct buf warning; /* why the program may never run that command */
	struct arch_text arch; /* empty if the call names none */
	enum replay_end end;
	enum origin origin;
	uint8_t entry[2 * DIGEST_SIZE]; /* its key and id; zeros if the daemon did not say */
	struct buf cause; /* of a failure; may have several lines */
	/* For a call, with `lookup_only`: the variant that was found. */
	struct buf canonical;
	struct buf trace;
};

/* In proportion to what the compiler took when the record was made. */
struct replay_progress {
	size_t done;
	size_t total;
	uint64_t work_done;
	uint64_t work_total;
};

struct replay {
	const struct record *record;
	const struct arch *archs;
	size_t arch_count; /* 0 for the recorded ones */
	const struct toolkit *toolkit; /* NULL for the recorded compilers */
	bool lookup_only;
	/*
	 * Called on the caller's thread as each job ends, and with a NULL outcome a few times a
	 * second in between. Returns false to stop the replay.
	 */
	bool (*report)(struct replay *replay, const struct replay_outcome *outcome,
		       const struct replay_progress *progress);
};

/* Returns 0 once every job has been reported; -ECANCELED; or -errno if there is no daemon. */
int replay_run(struct replay *replay, struct why *why);

#endif
