/* Steps over C++ text that ends with a NUL. The skips give NULL where something never ends. */
#ifndef CUBIND_DAEMON_PCH_LEX_H
#define CUBIND_DAEMON_PCH_LEX_H

#include "proto/util/bytes.h"

/* Past white space and comments. Accepts NULL. */
const char *skip_blanks(const char *at);
/* Past the directive's last line. */
const char *skip_directive(const char *at);

bool is_word_character(char c);
/* The identifier or keyword that starts at `at`, which may be empty. */
struct span word_at(const char *at);

#endif
