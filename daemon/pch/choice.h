/*
 * One job's dealings with prefixes. Before the compile, it looks for one whose trace holds in the
 * client's view. After a costly compile it leaves marks, and a mark met again starts the builder.
 */
#ifndef CUBIND_DAEMON_PCH_CHOICE_H
#define CUBIND_DAEMON_PCH_CHOICE_H

#include "daemon/trace/check.h"
#include "daemon/entry/submission.h"
#include "daemon/entry/variant.h"
#include "daemon/pch/cuts.h"
#include "daemon/pch/prefix.h"
#include "daemon/trace/snapshot.h"

/* All zero is a job that has nothing to do with them. */
struct prefix_choice {
	struct prefixes *prefixes;
	struct cuts cuts;
	struct candidate {
		struct prefix *prefix;
		size_t cut;
	} candidates[2 * PREFIX_VARIANTS_MAX]; /* the longest first */
	size_t count;
	size_t next;
	struct check check; /* takes the client's answers */
	bool checking;
	/*
	 * For each cut, how the client's files differ from its latest prefix. Marks are named by
	 * this too, so a header that is edited before each compile is not precompiled each time.
	 */
	uint64_t differences[CUTS_MAX];
	const struct candidate *chosen;
	struct snapshot snapshot;
};

void prefix_choice_begin(struct prefix_choice *choice, struct prefixes *prefixes,
			 const struct cuts *cuts, uint64_t server_id);
void prefix_choice_deinit(struct prefix_choice *choice);

/* Returns false if it has asked the client something: call it again after check_take_answer. */
bool prefix_choice_choose(struct prefix_choice *choice, struct connection *client);

/* Once one is chosen: adds the request to the order. Returns the descriptor to send. */
int prefix_choice_put_order(struct prefix_choice *choice, const struct request *request,
			    struct file_proxy *proxy, struct buf *order);
/* After any compile that gave a result. */
void prefix_choice_learn(struct prefix_choice *choice, struct submission *submission,
			 struct variant *made, const struct file_proxy *proxy);

#endif
