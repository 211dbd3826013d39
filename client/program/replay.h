/* Does what a program did when its result was made: writes its files, and prints its messages. */
#ifndef CUBIND_CLIENT_PROGRAM_REPLAY_H
#define CUBIND_CLIENT_PROGRAM_REPLAY_H

#include "client/program/invocation.h"

/* Returns false, with a refusal and nothing printed, if the program itself must run instead. */
bool replay_result(struct invocation *call, const struct result *result);

#endif
