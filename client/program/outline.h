/*
 * From a program's accesses to the outline of its trace: virtual paths, and what kind of thing was
 * at each. The daemon adds the digests.
 *
 * A path is taken to have come from the innermost root that it lies under. Where it could also have
 * come by another way, steps are added that hold only while both ways lead to the same place.
 */
#ifndef CUBIND_CLIENT_PROGRAM_OUTLINE_H
#define CUBIND_CLIENT_PROGRAM_OUTLINE_H

#include "client/program/accesses.h"

/* Adds the steps to the call's entry. Call it after outputs_collect. It may refuse. */
void outline_write(struct accesses *accesses, bool failed);

#endif
