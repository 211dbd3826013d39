/*
 * Reads the text that a compile has read, for what a trace cannot show: the clock, the variables of
 * a wrapper script, and paths that lead to a root without going through the option that named it.
 */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_MENTIONS_H
#define CUBIND_CLIENT_CLI_PROGRAM_MENTIONS_H

#include "client/cli/program/accesses.h"

/* Sets each root's `mentioned`, adds a script's variables to the accesses, and may refuse. */
void mentions_find(struct accesses *accesses);

#endif
