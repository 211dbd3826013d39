#include "compiler/source_text.h"

#include <string.h>

static const char *end_of(struct span text)
{
	return (const char *)text.data + text.len;
}

static const char *find(struct span text, const char *from, const char *wanted)
{
	return from < end_of(text)
		       ? (const char *)span_find(span_of(from, (size_t)(end_of(text) - from)),
						 span_of_text(wanted))
		       : NULL;
}

/* The first place at or after `from` where it stands as a whole word; or NULL. */
static const char *find_word(struct span text, const char *from, const char *word)
{
	size_t len = strlen(word);

	for (const char *at = from; (at = find(text, at, word)); at++)
		if ((at == (const char *)text.data || !is_word_character(at[-1])) &&
		    (at + len == end_of(text) || !is_word_character(at[len])))
			return at;
	return NULL;
}

static const char *line_start(struct span text, const char *at)
{
	const char *newline = memrchr(text.data, '\n', (size_t)(at - (const char *)text.data));

	return newline ? newline + 1 : (const char *)text.data;
}

static bool is_in_block_comment(struct span text, const char *at)
{
	for (; at > (const char *)text.data + 1; at--) {
		if (at[-2] == '*' && at[-1] == '/')
			return false;
		if (at[-2] == '/' && at[-1] == '*')
			return true;
	}
	return false;
}

/* Only a comment that its own line makes plain counts, so that no literal is taken for one. */
static bool is_in_comment(struct span text, const char *at)
{
	const char *line = line_start(text, at);
	struct span before = span_of(line, (size_t)(at - line));

	if (memchr(before.data, '"', before.len) || find(before, line, "*/"))
		return false;
	if (find(before, line, "//") || find(before, line, "/*"))
		return true;
	return *text_skip_spaces(line) == '*' && is_in_block_comment(text, at);
}

unsigned source_uses(struct span text, unsigned wanted)
{
	static const struct {
		const char *word;
		enum source_use use;
	} words[] = {
		{ "__DATE__", SOURCE_USES_CLOCK },
		{ "__TIME__", SOURCE_USES_CLOCK },
		{ "__TIMESTAMP__", SOURCE_USES_CLOCK },
		{ "__FILE__", SOURCE_USES_FILE_MACRO },
		{ "__BASE_FILE__", SOURCE_USES_FILE_MACRO },
		{ "__builtin_FILE", SOURCE_USES_LOCATION },
		{ "__builtin_source_location", SOURCE_USES_LOCATION },
		{ "source_location", SOURCE_USES_LOCATION },
		{ "assert", SOURCE_USES_ASSERT },
	};
	unsigned found = 0;

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		const char *at = (const char *)text.data, *word = words[i].word;
		for (; (wanted & ~found & words[i].use) && (at = find_word(text, at, word)); at++)
			if (!is_in_comment(text, at))
				found |= words[i].use;
	}
	return found;
}

bool text_has_word(struct span text, const char *word)
{
	return find_word(text, (const char *)text.data, word) != NULL;
}

static const char *skip_any(struct span text, const char *at, const char *bytes)
{
	while (at < end_of(text) && *at && strchr(bytes, *at))
		at++;
	return at;
}

/* Whether the word at `at` is a directive's name: it follows "#", "%:" or a comment. */
static bool follows_hash(struct span text, const char *at)
{
	const char *line = line_start(text, at), *first = text_skip_spaces(line);

	while (at > line && (at[-1] == ' ' || at[-1] == '\t'))
		at--;
	if (at - line >= 2 && memcmp(at - 2, "*/", 2) == 0)
		return true;
	return (at == first + 1 && *first == '#') ||
	       (at == first + 2 && memcmp(first, "%:", 2) == 0);
}

static bool is_computed_operand(struct span text, const char *at)
{
	const char *line_end = find(text, at, "\n");

	at = skip_any(text, at, " \t(");
	if (at == end_of(text))
		return false;
	if (*at != '"' && *at != '<')
		return is_word_character(*at) || *at == '\\' || *at == '/';
	const char *close = find(text, at + 1, *at == '<' ? ">" : "\"");
	return line_end && (!close || close > line_end);
}

bool source_computes_includes(struct span text)
{
	static const char *const directives[] = { "include", "include_next", "import", "embed" };
	static const char *const operators[] = { "__has_include", "__has_include_next",
						 "__has_embed" };
	const char *start = (const char *)text.data;

	for (size_t i = 0; i < COUNT_OF(directives); i++)
		for (const char *at = start; (at = find_word(text, at, directives[i])); at++)
			if (follows_hash(text, at) &&
			    is_computed_operand(text, at + strlen(directives[i])))
				return true;
	for (size_t i = 0; i < COUNT_OF(operators); i++) {
		for (const char *at = start; (at = find_word(text, at, operators[i])); at++) {
			const char *next = skip_any(text, at + strlen(operators[i]), " \t");
			if (!is_in_comment(text, at) && next < end_of(text) && *next == '(' &&
			    is_computed_operand(text, next))
				return true;
		}
	}
	return text_has_word(text, "incbin");
}
