/* The part of a replay that runs a record's commands, each in a process of its own. */
#ifndef CUBIND_CLIENT_RECORD_REPLAY_COMMANDS_H
#define CUBIND_CLIENT_RECORD_REPLAY_COMMANDS_H

#include "client/record/replay.h"

/* Returns as replay_run. */
int replay_commands(struct replay *replay, struct why *why);

#endif
