/* The filters that export and push share, and fetching the entries that pass them. */
#ifndef CUBIND_CLIENT_CLI_CMD_SELECTION_H
#define CUBIND_CLIENT_CLI_CMD_SELECTION_H

#include "client/record/replay.h"
#include "client/cli/cmd/replay_args.h"

#define SELECTION_USAGE "[--arch A[,A...]] [--max-age TIME] [--record FILE]... [--toolkit DIR]"
#define SELECTION_HELP                                                                     \
	"  --arch A[,A...]    only for these GPUs: sm_90 takes in sm_90a and compute_90\n" \
	"  --max-age TIME     only what was built or used this recently: 90m, 12h, 7d\n"   \
	"  --record FILE      only what this record asks for; nothing is built\n"          \
	"  --toolkit DIR      with --record: as `cubinctl prewarm --toolkit` built it\n"

/* Set the first two members, and deinit the choice. The functions return an enum cli_status. */
struct selection {
	/* Is given each sealed entry, or its key and id. One may come twice. */
	int (*take)(struct selection *selection, struct span entry);
	bool names_only;

	struct replay_choice choice;
	uint64_t max_age_ms; /* 0 for any age */
	struct replay replay;
	size_t absent;
	size_t manifests; /* among those taken; people are not told of them */
	size_t withheld;
	size_t unvouched;
	size_t answers; /* entries that came or were left out */
	int status;
};

/* Leaves optind at the first operand. */
int selection_parse(struct selection *selection, int argc, char **argv);
/* Warns of what is left out. */
int selection_fetch(struct selection *selection);
/* Whether the store or a bundle has that entry. */
bool selection_has(const struct record_entry *entry);

#endif
