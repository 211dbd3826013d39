/*
 * Under `cubinctl run --record`, writes down what `cubinctl prewarm` needs to run a program again:
 * its command, some of its variables, and the files that its trace names. The toolkit, the system's
 * files and libraries are left out, since a hit needs those of the machine that it is for.
 */
#ifndef CUBIND_CLIENT_PROGRAM_SNAPSHOT_H
#define CUBIND_CLIENT_PROGRAM_SNAPSHOT_H

#include "client/program/invocation.h"

/* The call's entry has been served or made, with COMPILE_WANT_TRACE. */
void snapshot_write(struct invocation *call, const char *spool);

#endif
