/* Steps over C++ text that ends with a NUL. Each gives NULL where something never ends. */
#ifndef CUBIND_DAEMON_PREFIX_LEX_H
#define CUBIND_DAEMON_PREFIX_LEX_H

#include "proto/util/bytes.h"

/* Past white space, comments and spliced line ends, as far as the end of the line. */
const char *skip_blanks(const char *at);
/* Past a word, a literal or one other character. NULL too for a raw string. */
const char *skip_token(const char *at);
/* Past the end of the directive's last line. */
const char *skip_directive(const char *at);

/* Past the end of the line if a typedef of a built-in type is all the rest of it; or NULL. */
const char *skip_typedef(const char *at, struct span *name);

#endif
