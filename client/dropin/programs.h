/*
 * Catches a compiler that is run as a program. This runs inside the new process, before its main,
 * so it does not matter how the caller started it.
 */
#ifndef CUBIND_CLIENT_DROPIN_PROGRAMS_H
#define CUBIND_CLIENT_DROPIN_PROGRAMS_H

/* Has cubinctl take over if this process is such a compile. Otherwise it returns. */
void programs_catch(char **argv);

#endif
