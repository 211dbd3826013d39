#include "client/util/encoding.h"

#include <errno.h>
#include <string.h>

static bool begins_with(struct span text, const char *mark, size_t len)
{
	return text.len >= len && memcmp(text.data, mark, len) == 0;
}

/* Returns the offset of the low byte in each code unit, or -1 if this is not UTF-16. */
static int utf16_low_byte(struct span text)
{
	if (begins_with(text, "\xFF\xFE", 2))
		return 0;
	if (begins_with(text, "\xFE\xFF", 2))
		return 1;
	/* With no mark: source code begins with two ASCII characters. */
	for (int low = 0; text.len >= 4 && low < 2; low++)
		if (text.data[low] && !text.data[1 - low] && text.data[2 + low] &&
		    !text.data[3 - low])
			return low;
	return -1;
}

static uint8_t *put_utf8(uint8_t *out, uint32_t point)
{
	static const uint8_t lead[] = { 0, 0xC0, 0xE0, 0xF0 };
	int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	*out++ = (uint8_t)(lead[more] | point >> (6 * more));
	while (more--)
		*out++ = (uint8_t)(0x80 | (point >> (6 * more) & 0x3F));
	return out;
}

/* iconv would need gconv modules, which small container images leave out. */
static int from_utf16(struct span *text, int low, struct arena *arena)
{
	uint8_t *start = arena_array(arena, text->len / 2 * 3 + 1, 1), *out = start;
	uint32_t high = 0;

	if (!start)
		return -ENOMEM;
	for (size_t at = 0; at + 1 < text->len; at += 2) {
		uint32_t unit = text->data[at + low] | (uint32_t)text->data[at + 1 - low] << 8;
		if ((high != 0) != (unit >> 10 == 0x37))
			return -EILSEQ;
		if (unit >> 10 == 0x36) {
			high = unit;
			continue;
		}
		out = put_utf8(out,
			       high ? 0x10000 + ((high & 0x3FF) << 10) + (unit & 0x3FF) : unit);
		high = 0;
	}
	/* An odd byte at the end may be the NUL of a caller who counted it. */
	if (high || (text->len % 2 && text->data[text->len - 1]))
		return -EILSEQ;
	*text = span_of(start, (size_t)(out - start));
	return 0;
}

int text_decode(struct span *text, struct arena *arena, const char *what, struct why *why)
{
	if (begins_with(*text, "\xFF\xFE\0\0", 4) || begins_with(*text, "\0\0\xFE\xFF", 4))
		return why_set(why, -EILSEQ, "%s is UTF-32; save it as UTF-8", what);
	int low = utf16_low_byte(*text);
	int r = low < 0 ? 0 : from_utf16(text, low, arena);
	if (r == -EILSEQ)
		return why_set(why, r, "%s is UTF-16, and damaged or cut short; save it as UTF-8",
			       what);

	size_t skip = 0;
	while (begins_with(span_of(text->data + skip, text->len - skip), "\xEF\xBB\xBF", 3))
		skip += 3;
	bool cr_ends = text->len && !memchr(text->data, '\n', text->len) &&
		       memchr(text->data, '\r', text->len);
	if (r == 0 && (skip || cr_ends)) {
		char *copy = arena_copy(arena, span_of(text->data + skip, text->len - skip));
		*text = span_of(copy, copy ? text->len - skip : 0);
		for (size_t i = 0; cr_ends && i < text->len; i++)
			if (copy[i] == '\r')
				copy[i] = '\n';
	}
	return arena->failed ? why_set(why, -ENOMEM, "out of memory") : 0;
}

static int refuse_byte(struct span text, int byte, const char *what, struct why *why)
{
	const uint8_t *found = text.len ? memchr(text.data, byte, text.len) : NULL;
	size_t line = 1;

	if (!found)
		return 0;
	for (const uint8_t *at = text.data; at < found; at++)
		line += *at == '\n';
	return why_set(why, -EILSEQ,
		       "%s has a %s byte on line %zu, where the compiler would silently stop "
		       "reading; save it as UTF-8 text",
		       what, byte ? "0xFF" : "NUL (0x00)", line);
}

static int decode_and_trim(struct span *text, struct arena *arena, const char *what,
			   struct why *why)
{
	int r = text_decode(text, arena, what, why);

	while (text->len && text->data[text->len - 1] == 0)
		text->len--;
	return r < 0 ? r : refuse_byte(*text, 0, what, why);
}

int text_clean_source(struct span *out, const char *text, size_t len, struct arena *arena,
		      const char *what, struct why *why)
{
	*out = len ? span_of(text, len) : span_of_text(text);
	if (len == 0 && utf16_low_byte(*out) >= 0)
		return why_set(why, -EILSEQ, "%s is UTF-16; give its length, or save it as UTF-8",
			       what);
	int r = decode_and_trim(out, arena, what, why);
	if (r == 0)
		r = refuse_byte(*out, 0xFF, what, why);
	if (r == 0 && len && out->data == (const uint8_t *)text && out->len == len)
		out->data = (const uint8_t *)arena_copy(arena, *out);
	return r == 0 && arena->failed ? why_set(why, -ENOMEM, "out of memory") : r;
}

/* Returns where the comment or string that starts at `at` ends; `at` itself if none starts. */
static char *skip_comment_or_string(char *at)
{
	if (at[0] == '"')
		return at + 1 + strcspn(at + 1, "\"\n");
	if (at[0] == '/' && at[1] == '/')
		return strchrnul(at, '\n');
	if (at[0] == '/' && at[1] == '*') {
		char *end = strstr(at + 2, "*/");
		return end ? end + 1 : strchr(at, 0);
	}
	return at;
}

int text_clean_ptx(struct span *out, struct span ptx, struct arena *arena, const char *what,
		   struct why *why)
{
	int r = decode_and_trim(&ptx, arena, what, why);
	if (r < 0)
		return r;
	char *copy = arena_copy(arena, ptx);
	if (!copy)
		return why_set(why, -ENOMEM, "out of memory");

	for (char *at = copy; *at; at += *at != 0) {
		char *end = skip_comment_or_string(at);
		for (bool comment = *at == '/'; at < end; at++)
			if (comment && (uint8_t)*at >= 0x80)
				*at = '?';
	}
	*out = span_of(copy, ptx.len);
	return 0;
}
