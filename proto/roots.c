#include "proto/roots.h"

#include "proto/message.h"

#include <ctype.h>
#include <string.h>

#define INDEX_DIGITS_MAX 6

struct root_name root_name_parse(struct span text)
{
	struct root_name name = { 0 };
	size_t start = strlen(ROOT_PREFIX), at = start;

	if (text.len <= start || memcmp(text.data, ROOT_PREFIX, start) != 0)
		return name;
	for (; at < text.len && at - start < INDEX_DIGITS_MAX && isdigit(text.data[at]); at++)
		name.index = name.index * 10 + (size_t)(text.data[at] - '0');
	if (at == start)
		return name;
	for (; name.depth < ROOT_PADDING_DEPTH && text.len - at >= 2 &&
	       memcmp(text.data + at, "/_", 2) == 0;
	     name.depth++, at += 2) {
		uint8_t next = text.len - at > 2 ? text.data[at + 2] : 0;
		if (name.depth + 1 < ROOT_PADDING_DEPTH && next && next != '/')
			break;
	}
	name.len = at;
	return name;
}

struct root_name root_name_parse_text(const char *text)
{
	return root_name_parse(span_of(text, strnlen(text, ROOT_NAME_SIZE)));
}

/* Every hit calls it, and printf would cost more than the rest. */
char *root_name_put(char *out, size_t index)
{
	char digits[20];
	size_t count = 0;

	do
		digits[count++] = (char)('0' + index % 10);
	while (index /= 10);
	out = stpcpy(out, ROOT_PREFIX);
	while (count)
		*out++ = digits[--count];
	return stpcpy(out, ROOT_PADDING);
}

struct roots roots_read(struct span fields, struct arena *arena)
{
	struct roots roots = { 0 };
	struct reader reader = reader_of(fields);
	struct field field;

	roots.at = arena_array(arena, fields_count(fields, TAG_ROOT) + 1, sizeof(*roots.at));
	if (!roots.at)
		return roots;
	roots.at[roots.count++] = fields_text(fields, TAG_CWD);
	while (field_next(&reader, &field))
		if (field.tag == TAG_ROOT)
			roots.at[roots.count++] = field_text(&reader, &field);
	return roots;
}

/* `text` begins with ROOT_PREFIX. Returns what is left of it. */
static const char *spell_one(struct buf *out, const struct roots *roots, const char *text)
{
	struct root_name name = root_name_parse_text(text);
	const char *rest = text + name.len;
	size_t index = name.index;
	int depth = name.depth;

	if (!name.len) {
		buf_append(out, text, 1);
		return text + 1;
	}
	if (index == 0 && depth == ROOT_PADDING_DEPTH && rest[0] == '/' && rest[1])
		return rest + 1;
	if (index == 0)
		buf_append_text(out, ".");
	else if (index < roots->count)
		buf_append_text(out, roots->at[index]);
	else
		buf_printf(out, "<root %zu>", index);
	for (; depth < ROOT_PADDING_DEPTH; depth++)
		buf_append_text(out, "/..");
	return rest;
}

const char *roots_spell(const struct roots *roots, const char *text, struct arena *arena)
{
	SCOPED(buf) out = { 0 };

	for (const char *found; (found = strstr(text, ROOT_PREFIX));) {
		buf_append(&out, text, (size_t)(found - text));
		text = spell_one(&out, roots, found);
	}
	buf_append_text(&out, text);
	return arena_text(arena, buf_text(&out));
}
