/*
 * Turns a recorded command into the one that the program would run on another GPU or toolkit. Each
 * function changes a copy of the command, whose new parts go in the arena. Failures show there.
 */
#ifndef CUBIND_CLIENT_RECORD_RETARGET_COMMAND_H
#define CUBIND_CLIENT_RECORD_RETARGET_COMMAND_H

#include "client/record/retarget.h"

/* False if its options name no arch; or several, which do not follow the GPU's. */
bool retarget_command_current_arch(const struct record_command *command, struct arch *arch);

/*
 * Changes the arch in its options as retarget_arch does, and the name of a build directory that is
 * named for the arch, as FlashInfer's is.
 */
void retarget_command_arch(struct record_command *command, struct arch target, struct arena *arena);

/* Returns the input or the other option that names the command's arch; or NULL. */
const char *retarget_command_find_arch(const struct record_command *command, struct arena *arena);

/* Puts the toolkit's directory in place of its program's. False if that lacks the program. */
bool retarget_command_toolkit(struct record_command *command, const struct toolkit *toolkit,
			      struct arena *arena);

#endif
