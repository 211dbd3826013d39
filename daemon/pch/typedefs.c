#include "daemon/pch/typedefs.h"

#include "daemon/pch/lex.h"

#include <ctype.h>
#include <string.h>

/* Whole spellings, as some other runs of these words draw a warning that a header could silence. */
static const char *const types[] = {
	"bool",		  "char",      "signed char",	     "unsigned char", "short",
	"unsigned short", "int",       "unsigned",	     "unsigned int",  "long",
	"unsigned long",  "long long", "unsigned long long", "float",	      "double",
};

static const char keywords_are_not_macros[] =
	"#if defined typedef || defined bool || defined char || defined signed || "
	"defined unsigned || defined short || defined int || defined long || defined float || "
	"defined double\n#error\n#endif\n";

static const char scope_is_the_file[] =
	"static_assert(true, \"\"); typedef int cubindProbe; typedef ::cubindProbe cubindProbe;\n";

/* All zero, but for `lead`, is before the first. */
struct line {
	struct span lead;
	struct span before; /* since the previous typedef; after the last, the rest of the lead */
	struct span text;
	struct span name;
	size_t place; /* in the lead without its typedefs */
	size_t end;
};

static const char *parse(const char *at, struct span *name)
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
		if (!name->len || isdigit(name->data[0]) || *end != ';')
			continue;
		end = text_skip_spaces(end + 1);
		end += *end == '\r';
		return *end == '\n' ? end + 1 : NULL;
	}
	return NULL;
}

const char *typedef_skip(const char *at)
{
	struct span name;

	return parse(at, &name);
}

static bool next(struct line *line)
{
	const char *from = (const char *)line->lead.data + line->end;
	const char *limit = (const char *)line->lead.data + line->lead.len;

	for (const char *at = from; at < limit; at = strchrnul(at, '\n') + 1) {
		at = text_skip_spaces(at);
		const char *end = parse(at, &line->name);
		if (!end)
			continue;
		line->before = span_of(from, (size_t)(at - from));
		line->text = span_of(at, (size_t)(end - at));
		line->place += line->before.len;
		line->end += line->before.len + line->text.len;
		return true;
	}
	line->before = span_of(from, (size_t)(limit - from));
	return false;
}

static bool has(struct span text, const char *part)
{
	return text.len && memmem(text.data, text.len, part, strlen(part));
}

bool typedefs_can_move(struct span lead)
{
	for (size_t i = 0; i < lead.len; i++)
		if (lead.data[i] == '\r' && lead.data[i + 1] != '\n')
			return false;
	return !has(lead, "\\") && !has(lead, "??") && !has(lead, "/*") && !has(lead, "R\"");
}

void typedefs_put_rest(struct span lead, struct buf *out)
{
	struct line line = { .lead = lead };

	for (bool more = true; more;) {
		more = next(&line);
		buf_append(out, line.before.data, line.before.len);
	}
}

void typedefs_put_lines(struct span lead, struct buf *out)
{
	for (struct line line = { .lead = lead }; next(&line);)
		buf_append(out, line.text.data, line.text.len);
}

/*
 * In a typedef's place, its name becomes a macro for a character that is no token. That is an
 * error even in a template that is never used, or when pasted together, and cannot be silenced.
 */
void typedefs_put_probe(struct span lead, struct buf *out)
{
	struct line line = { .lead = lead };

	while (next(&line)) {
		int len = (int)line.name.len;
		buf_append(out, line.before.data, line.before.len);
		buf_printf(out, "%s%s#ifdef %.*s\n#error\n#endif\n#define %.*s @\n",
			   scope_is_the_file, keywords_are_not_macros, len, line.name.data, len,
			   line.name.data);
	}
	buf_append(out, line.before.data, line.before.len);
	buf_append_text(out, keywords_are_not_macros);
	for (line = (struct line){ .lead = lead }; next(&line);)
		buf_printf(out, "#ifndef %.*s\n#error\n#endif\n", (int)line.name.len,
			   line.name.data);
}

static bool takes_a_macro(struct span word)
{
	static const char *const words[] = { "define", "defined", "undef",   "ifdef",
					     "ifndef", "elifdef", "elifndef" };

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (span_equal(word, span_of_text(words[i])))
			return true;
	return false;
}

bool typedefs_tested_by(struct span lead, struct span text)
{
	const char *start = (const char *)text.data, *limit = start + text.len;
	struct span names[TYPEDEFS_MAX];
	size_t count = 0;

	for (struct line line = { .lead = lead }; count < TYPEDEFS_MAX && next(&line);)
		names[count++] = line.name;
	for (const char *at = start; (at = memmem(at, (size_t)(limit - at), "def", 3));) {
		while (at > start && is_word_character(at[-1]))
			at--;
		struct span word = word_at(at);
		at += word.len;
		if (!takes_a_macro(word))
			continue;
		at += strspn(at, " \t\f\v\r\n\\(");
		if (text_starts_with(at, "/*"))
			return true;
		for (size_t i = 0; i < count; i++)
			if (span_equal(word_at(at), names[i]))
				return true;
	}
	return false;
}

static void put_name(const struct line *line, struct buf *out)
{
	buf_printf(out, "@%zu %.*s\n", line->place, (int)line->name.len, line->name.data);
}

void typedefs_put_names(struct span lead, struct buf *out)
{
	for (struct line line = { .lead = lead }; next(&line);)
		put_name(&line, out);
}

bool typedefs_among(struct span lead, struct span names)
{
	struct buf name = { 0 };
	bool found = true;

	for (struct line line = { .lead = lead }; found && next(&line); name.len = 0) {
		put_name(&line, &name);
		found = buf_text(&name) && has(names, buf_text(&name));
	}
	buf_deinit(&name);
	return found;
}
