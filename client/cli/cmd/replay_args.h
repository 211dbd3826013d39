/* The arguments that prewarm and export share. Each function returns an enum cli_status. */
#ifndef CUBIND_CLIENT_CLI_CMD_REPLAY_ARGS_H
#define CUBIND_CLIENT_CLI_CMD_REPLAY_ARGS_H

#include "client/record/retarget.h"

/* All zero is nothing chosen. */
struct replay_choice {
	struct arch archs[ARCH_LIST_MAX];
	size_t arch_count;
	const struct toolkit *toolkit;
	struct record *records;
	size_t record_count;
};

/* Adds a list to the archs chosen so far. */
int replay_choose_archs(void *choice, const char *list);
int replay_choose_toolkit(void *choice, const char *where);
int replay_choose_record(void *choice, const char *path);
void replay_choice_deinit(struct replay_choice *choice);

bool replay_choice_has_arch(const struct replay_choice *choice, struct arch arch);

#endif
