/* Colour and cursor movement, which only a terminal gets. */
#ifndef CUBIND_CLIENT_CLI_UTIL_TERMINAL_H
#define CUBIND_CLIENT_CLI_UTIL_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

/* The numbers are ANSI's. */
enum colour {
	PLAIN = 0,
	BOLD = 1,
	FAINT = 2,
	RED = 31,
	GREEN = 32,
	YELLOW = 33,
};

/* Whether it is a terminal, and TERM does not call it dumb. */
bool terminal_is_capable(FILE *stream);

/* printf to standard output, in colour unless NO_COLOR is set. Not for users' text. */
void terminal_printf(enum colour colour, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
