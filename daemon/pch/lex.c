#include "daemon/pch/lex.h"

#include <ctype.h>
#include <string.h>

/* Past a comment that starts at `at`; `at` itself if none does, and NULL if it never ends. */
static const char *skip_comment(const char *at)
{
	if (text_starts_with(at, "/*")) {
		at = strstr(at + 2, "*/");
		return at ? at + 2 : NULL;
	}
	return text_starts_with(at, "//") ? strchr(at, '\n') : at;
}

const char *skip_blanks(const char *at)
{
	for (const char *before = NULL; at && at != before;) {
		before = at;
		at = skip_comment(at + strspn(at, " \t\r\n"));
	}
	return at;
}

const char *skip_directive(const char *at)
{
	while (at && *at && *at != '\n') {
		if (text_starts_with(at, "\\\n") || text_starts_with(at, "\\\r\n"))
			at = strchr(at, '\n') + 1;
		else
			at = skip_comment(at) == at ? at + 1 : skip_comment(at);
	}
	return at && *at ? at + 1 : NULL;
}

bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

struct span word_at(const char *at)
{
	size_t len = 0;

	while (is_word_character(at[len]))
		len++;
	return span_of(at, len);
}
