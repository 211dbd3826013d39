/* A program's result: its status, its files and its messages, as they are kept. */
#ifndef CUBIND_CLIENT_PROGRAM_OUTPUTS_H
#define CUBIND_CLIENT_PROGRAM_OUTPUTS_H

#include "client/program/accesses.h"

/* Appends the encoded result of a run that exited with that status. It may refuse. */
void outputs_collect(struct accesses *accesses, int status, uint64_t micros, struct buf *out);

#endif
