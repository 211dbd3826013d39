/*
 * A cubin made with -lineinfo names its source's directory and time. JIT compilers make it in a new
 * directory on each run, so a hit writes the caller's in their place. That leaves every offset as
 * it was, provided that the directory's name is as long.
 */
#ifndef CUBIND_CLIENT_PROGRAM_LINE_TABLE_H
#define CUBIND_CLIENT_PROGRAM_LINE_TABLE_H

#include "client/program/accesses.h"

/* Appends it with both made virtual. Returns false unless the output is such a cubin. */
bool line_table_hide(struct accesses *accesses, struct span cubin, struct buf *output);
/* Appends the cubin as this call would make it. `out` fails if that cannot be done. */
void line_table_reveal(const struct invocation *call, struct span cubin, struct buf *out);

#endif
