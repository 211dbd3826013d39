/* Reads a header's text for signs that it cares whether a name is a macro. */
#ifndef CUBIND_DAEMON_WORKER_MACRO_TESTS_H
#define CUBIND_DAEMON_WORKER_MACRO_TESTS_H

#include "proto/util/bytes.h"

/*
 * Whether the text, which has a NUL after it, may define, undefine or test one of the names, each
 * of which has a space after it. It errs towards yes.
 */
bool text_tests_macro(struct span text, const char *names);

#endif
