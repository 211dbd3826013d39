#include "daemon/worker/macro_tests.h"

#include <string.h>

#define DIRECTIVES "define defined undef ifdef ifndef elifdef elifndef "

static bool is_among(struct span word, const char *list)
{
	for (; *list; list = strchr(list, ' ') + 1)
		if (span_equal(word, span_of(list, strcspn(list, " "))))
			return true;
	return false;
}

/* Whether `defined`, which ends at `at`, is in a macro that leaves its operand to be supplied. */
static bool has_computed_operand(const char *start, const char *at)
{
	const char *line = memrchr(start, '\n', (size_t)(at - start));

	at += strspn(at, " \t\r(");
	if (*at == '\n')
		return *text_skip_spaces(line ? line + 1 : start) == '#';
	return text_starts_with(text_skip_spaces(at + word_at(at).len), "##");
}

bool text_tests_macro(struct span text, const char *names)
{
	const char *start = (const char *)text.data, *limit = start + text.len;

	for (const char *at = start; (at = memmem(at, (size_t)(limit - at), "def", 3));) {
		while (at > start && is_word_character(at[-1]))
			at--;
		struct span word = word_at(at);
		at += word.len;
		if (!is_among(word, DIRECTIVES))
			continue;
		if (is_among(word, "defined ") && has_computed_operand(start, at))
			return true;
		at += strspn(at, " \t\f\v\r\n\\(");
		if (text_starts_with(at, "/*") || is_among(word_at(at), names))
			return true;
	}
	return false;
}
