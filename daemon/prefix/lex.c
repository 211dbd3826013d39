#include "daemon/prefix/lex.h"

#include <ctype.h>
#include <string.h>

/* Whole spellings, as some other runs of these words draw a warning that a header could silence. */
static const char *const types[] = {
	"bool",		  "char",      "signed char",	     "unsigned char", "short",
	"unsigned short", "int",       "unsigned",	     "unsigned int",  "long",
	"unsigned long",  "long long", "unsigned long long", "float",	      "double",
};

static const char *skip_splice(const char *at)
{
	return text_starts_with(at, "\\\n") ? at + 2 : text_starts_with(at, "\\\r\n") ? at + 3 : at;
}

/* Past a comment that starts at `at`; `at` itself if none does. */
static const char *skip_comment(const char *at)
{
	if (text_starts_with(at, "/*")) {
		at = strstr(at + 2, "*/");
		return at ? at + 2 : NULL;
	}
	if (text_starts_with(at, "//"))
		while (*at && *at != '\n')
			at = skip_splice(at) == at ? at + 1 : skip_splice(at);
	return at;
}

const char *skip_blanks(const char *at)
{
	for (const char *before = NULL; at && at != before;) {
		before = at;
		at = skip_comment(skip_splice(at + strspn(at, " \t\r\f\v")));
	}
	return at;
}

/* One that is not closed ends with its line, as in the text of an #error. */
static const char *skip_literal(const char *at)
{
	char quote = *at++;

	while (*at && *at != '\n' && *at != quote)
		at = skip_splice(at) != at ? skip_splice(at) : at + 1 + (*at == '\\' && at[1]);
	return at + (*at == quote);
}

const char *skip_token(const char *at)
{
	const char *end = at + word_at(at).len;

	if (end == at)
		return *at == '"' || *at == '\'' ? skip_literal(at) : at + 1;
	if (end[-1] == 'R' && *end == '"')
		return NULL;
	return end + (isdigit((unsigned char)*at) && *end == '\'');
}

const char *skip_directive(const char *at)
{
	while ((at = skip_blanks(at)) && *at && *at != '\n')
		at = skip_token(at);
	return at && *at ? at + 1 : at;
}

const char *skip_typedef(const char *at, struct span *name)
{
	if (!text_starts_with(at, "typedef "))
		return NULL;
	at += strlen("typedef ");
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		size_t len = strlen(types[i]);
		if (!text_starts_with(at, types[i]) || at[len] != ' ')
			continue;
		*name = word_at(at + len + 1);
		const char *end = at + len + 1 + name->len;
		if (!name->len || !isalpha(name->data[0]) || *end != ';')
			continue;
		end = text_skip_spaces(end + 1);
		end += *end == '\r';
		return *end == '\n' ? end + 1 : NULL;
	}
	return NULL;
}
