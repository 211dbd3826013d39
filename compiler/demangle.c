/* The part of the Itanium C++ ABI's grammar that kernels' names commonly use. */
#include "compiler/demangle.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DEPTH_MAX 32
#define ELIDED "<...>"

struct reader {
	const char *at;
	char *out;
	size_t len;
	size_t plain_len; /* where the symbol's own template arguments start in `out`, or 0 */
	int depth;
	/* What "S_", "S0_" and so on stand for: names and types that are already in `out`. */
	struct span seen[64];
	size_t seen_count;
};

static bool read_type(struct reader *reader);
static bool read_arguments(struct reader *reader);

static bool take(struct reader *reader, const char *code)
{
	bool found = text_starts_with(reader->at, code);

	reader->at += found ? strlen(code) : 0;
	return found;
}

static bool put_span(struct reader *reader, struct span text)
{
	if (text.len >= DEMANGLED_MAX - sizeof(ELIDED) - reader->len)
		return false;
	memmove(reader->out + reader->len, text.data, text.len);
	reader->len += text.len;
	return true;
}

static bool put(struct reader *reader, const char *text)
{
	return put_span(reader, span_of_text(text));
}

static bool remember(struct reader *reader, size_t start)
{
	if (reader->seen_count < COUNT_OF(reader->seen))
		reader->seen[reader->seen_count++] =
			span_of(reader->out + start, reader->len - start);
	return true;
}

/* A decimal length, then `gap`, then that many characters. Has no data if they are not there. */
static struct span take_counted(struct reader *reader, const char *gap)
{
	size_t len = 0;

	while (isdigit((uint8_t)*reader->at) && len < DEMANGLED_MAX)
		len = len * 10 + (size_t)(*reader->at++ - '0');
	if (len == 0 || !take(reader, gap) || strnlen(reader->at, len) < len)
		return span_of(NULL, 0);
	reader->at += len;
	return span_of(reader->at - len, len);
}

/* One component of the name that began at `start`. */
static bool read_identifier(struct reader *reader, size_t start)
{
	take(reader, "L");
	struct span name = take_counted(reader, "");
	const char *text = (const char *)name.data;

	if (!text)
		return false;
	if (text_starts_with(text, "_GLOBAL__N") || text_starts_with(text, "_INTERNAL"))
		return true;
	return (reader->len == start || put(reader, "::")) && put_span(reader, name);
}

/* After the S. */
static bool read_substitution(struct reader *reader)
{
	size_t index = 0;

	for (bool first = true; !take(reader, "_"); first = false) {
		uint8_t c = (uint8_t)*reader->at;
		if (index > COUNT_OF(reader->seen) || !(isdigit(c) || (c >= 'A' && c <= 'Z')))
			return false;
		index = (first ? 0 : (index - 1) * 36) + (isdigit(c) ? c - '0' : c - 'A' + 10) + 1;
		reader->at++;
	}
	return index < reader->seen_count && put_span(reader, reader->seen[index]);
}

static bool read_name(struct reader *reader)
{
	bool nested = take(reader, "N");
	size_t start = reader->len;

	for (bool first = true; first || (nested && !take(reader, "E")); first = false) {
		bool ok;
		if (first && take(reader, "St") && !put(reader, "std"))
			return false;
		if (first && take(reader, "S"))
			ok = read_substitution(reader);
		else
			ok = read_identifier(reader, start) && remember(reader, start);
		if (ok && reader->depth == 0)
			reader->plain_len = *reader->at == 'I' ? reader->len : 0;
		if (ok && take(reader, "I"))
			ok = put(reader, "<") && read_arguments(reader) && put(reader, ">") &&
			     remember(reader, start);
		if (!ok)
			return false;
	}
	return true;
}

static const char *take_builtin(struct reader *reader)
{
	static const char *const types[][2] = {
		{ "v", "void" },
		{ "b", "bool" },
		{ "c", "char" },
		{ "a", "signed char" },
		{ "h", "unsigned char" },
		{ "s", "short" },
		{ "t", "unsigned short" },
		{ "i", "int" },
		{ "j", "unsigned int" },
		{ "l", "long" },
		{ "m", "unsigned long" },
		{ "x", "long long" },
		{ "y", "unsigned long long" },
		{ "n", "__int128" },
		{ "o", "unsigned __int128" },
		{ "f", "float" },
		{ "d", "double" },
	};

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (take(reader, types[i][0]))
			return types[i][1];
	return NULL;
}

/* After the L. */
static bool read_literal(struct reader *reader)
{
	if (take(reader, "b0E"))
		return put(reader, "false");
	if (take(reader, "b1E"))
		return put(reader, "true");
	if (*reader->at == 'f' || *reader->at == 'd')
		return false;
	if (!take_builtin(reader) && !(put(reader, "(") && read_type(reader) && put(reader, ")")))
		return false;
	if (take(reader, "n") && !put(reader, "-"))
		return false;

	struct span digits = span_of(reader->at, strspn(reader->at, "0123456789"));
	reader->at += digits.len;
	return digits.len && put_span(reader, digits) && take(reader, "E");
}

static bool read_type(struct reader *reader)
{
	const char *builtin = take_builtin(reader);
	size_t start = reader->len;
	bool ok;

	if (builtin)
		return put(reader, builtin);
	if (++reader->depth > DEPTH_MAX)
		return false;
	if (take(reader, "P"))
		ok = read_type(reader) && put(reader, "*") && remember(reader, start);
	else if (take(reader, "R"))
		ok = read_type(reader) && put(reader, "&") && remember(reader, start);
	else if (text_starts_with(reader->at, "KP") && take(reader, "K"))
		ok = read_type(reader) && put(reader, " const") && remember(reader, start);
	else if (take(reader, "K"))
		/* A pointer that comes by substitution would need its const after it. */
		ok = put(reader, "const ") && read_type(reader) &&
		     reader->out[reader->len - 1] != '*' && remember(reader, start);
	else
		ok = read_name(reader);
	reader->depth--;
	return ok;
}

/* After the I, through the E. The members of a pack, J to E, count as further arguments. */
static bool read_arguments(struct reader *reader)
{
	size_t start = reader->len;
	bool ok = ++reader->depth <= DEPTH_MAX;

	for (size_t open = 1; ok && open;) {
		if (take(reader, "E"))
			open--;
		else if (take(reader, "J"))
			open++;
		else
			ok = (reader->len == start || put(reader, ", ")) &&
			     (take(reader, "L") ? read_literal(reader) : read_type(reader));
	}
	reader->depth--;
	return ok;
}

void demangle(char out[DEMANGLED_MAX], const char *symbol)
{
	struct reader reader = { .at = symbol, .out = out };

	/* Under -rdc, what has internal linkage is prefixed with the unit's identity. */
	if (take(&reader, "__nv_static_") && take_counted(&reader, "_").data && take(&reader, "_"))
		symbol = reader.at;
	reader.at = symbol;

	if (take(&reader, "_Z") && read_name(&reader) && reader.len)
		out[reader.len] = 0;
	else if (reader.plain_len)
		memcpy(out + reader.plain_len, ELIDED, sizeof(ELIDED));
	else
		snprintf(out, DEMANGLED_MAX, "%s", symbol);
}

void mangle_variable(struct buf *out, const char *name)
{
	if (!strstr(name, "::")) {
		buf_append_text(out, name);
		return;
	}
	buf_append_text(out, "_ZN");
	while (*name) {
		size_t len = strcspn(name, ":");
		buf_printf(out, "%zu", len);
		buf_append(out, name, len);
		name += len + strspn(name + len, ":");
	}
	buf_append_text(out, "E");
}
