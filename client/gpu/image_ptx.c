/* Finds the names that PTX declares outside any braces or parentheses. */
#include "client/gpu/image.h"

#include <string.h>

static bool in_word(uint8_t c)
{
	return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' ||
	       c == '$' || c == '%';
}

/* The length of the text through the first `end` that comes after `from`, or else all of it. */
static size_t through(struct span text, size_t from, const char *end)
{
	const uint8_t *found = memmem(text.data + from, text.len - from, end, strlen(end));

	return found ? (size_t)(found - text.data) + strlen(end) : text.len;
}

/* Of the comment, string, word, directive or single character that the text begins with. */
static size_t token_length(struct span text)
{
	size_t len = 1;

	if (span_starts_with(text, "//"))
		return through(text, 2, "\n");
	if (span_starts_with(text, "/*"))
		return through(text, 2, "*/");
	if (text.data[0] == '"')
		return through(text, 1, "\"");
	if (in_word(text.data[0]) || text.data[0] == '.')
		while (len < text.len && in_word(text.data[len]))
			len++;
	return len;
}

static bool is(struct span token, const char *word)
{
	return span_equal(token, span_of_text(word));
}

void image_read_ptx(struct image *image, struct span ptx)
{
	struct names *declared = NULL; /* what the statement so far declares */
	bool at_name = false;
	size_t depth = 0;

	while (ptx.len && ptx.data[0]) {
		struct span token = span_of(ptx.data, token_length(ptx));
		uint8_t first = token.data[0];
		ptx = span_of(ptx.data + token.len, ptx.len - token.len);

		if (first == '{' || first == '(') {
			depth++;
		} else if (first == '}' || first == ')') {
			depth -= depth > 0;
		} else if (depth > 0) {
			continue;
		} else if (is(token, ".entry") || is(token, ".global") || is(token, ".const")) {
			declared = is(token, ".entry") ? &image->kernels : &image->globals;
			at_name = true;
		} else if (first == ';' || first == ',') {
			at_name = first == ',' && declared == &image->globals;
			declared = at_name ? declared : NULL;
		} else if (at_name && in_word(first) && !(first >= '0' && first <= '9')) {
			/* The compiler's own, such as string literals, begin with a dollar. */
			if (first != '$' || declared == &image->kernels)
				names_add(declared, token);
			at_name = false;
		}
	}
}
