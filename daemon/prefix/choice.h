/* Looks for the longest prefix of a plan whose traces hold in the client's view. */
#ifndef CUBIND_DAEMON_PREFIX_CHOICE_H
#define CUBIND_DAEMON_PREFIX_CHOICE_H

#include "daemon/prefix/plan.h"
#include "daemon/prefix/prefix.h"
#include "daemon/trace/check.h"

struct candidate {
	struct prefix *prefix;
	size_t stage; /* the last that it has read */
};

/* All zero has no candidate. */
struct prefix_choice {
	struct candidate candidates[3 * PREFIX_VARIANTS_MAX]; /* the longest first */
	size_t count;
	size_t next;
	enum prefix_trace trace; /* of that candidate */
	struct check check; /* takes the client's answers */
	bool checking;
	const struct candidate *chosen;
};

void prefix_choice_begin(struct prefix_choice *choice, struct prefixes *prefixes,
			 const struct plan *plan);
void prefix_choice_deinit(struct prefix_choice *choice);

/*
 * Returns false if it has asked the client something: call it again after check_take_answer.
 * The proxy, which must be unused, is left as if the job had read what the chosen prefix has.
 */
bool prefix_choice_choose(struct prefix_choice *choice, struct connection *client,
			  struct file_proxy *proxy);

#endif
