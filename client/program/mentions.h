/*
 * Reads the text that a compile has read, for what a trace of files cannot show: the clock, the
 * variables of a wrapper, and paths that lead to a root without going through its option.
 */
#ifndef CUBIND_CLIENT_PROGRAM_MENTIONS_H
#define CUBIND_CLIENT_PROGRAM_MENTIONS_H

#include "client/program/accesses.h"

/* Sets each root's `mentioned` and `embedded`, adds questions to the accesses, and may refuse. */
void mentions_find(struct accesses *accesses);

#endif
