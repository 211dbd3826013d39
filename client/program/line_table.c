#include "client/program/line_table.h"

#include "client/program/symbols.h"
#include "proto/roots.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TIME_MARK ROOT_PREFIX "time"
#define TIME_BYTES 5 /* in LEB128, for any time from 1978 to 3058 */

static bool encode_time(const char *path, uint8_t out[TIME_BYTES], int64_t *time)
{
	struct stat st;

	if (stat(path, &st) < 0 || st.st_mtime >> 28 == 0 || st.st_mtime >> 35 != 0)
		return false;
	for (int i = 0; i < TIME_BYTES; i++)
		out[i] = (uint8_t)((st.st_mtime >> 7 * i & 0x7f) | (i + 1 < TIME_BYTES ? 0x80 : 0));
	*time = st.st_mtime;
	return true;
}

/* Returns how many it replaced. */
static size_t replace_all(struct buf *text, struct span old, struct span new)
{
	const uint8_t *at = text->data, *end = at + text->len;
	struct buf out = { .failed = text->failed };
	size_t count = 0;

	for (const uint8_t *found; (found = memmem(at, (size_t)(end - at), old.data, old.len));
	     at = found + old.len, count++) {
		buf_append(&out, at, (size_t)(found - at));
		buf_append(&out, new.data, new.len);
	}
	buf_append(&out, at, (size_t)(end - at));
	buf_deinit(text);
	*text = out;
	return count;
}

/* A file's entry is its base name, a NUL, its directory's number, its time and its size. */
static bool hide_time(const struct invocation *call, struct buf *cubin)
{
	const char *name = basename(call->first_input);
	const uint8_t *at = memmem(cubin->data, cubin->len, name, strlen(name) + 1);
	uint8_t entry[NAME_MAX + 2 + sizeof(TIME_MARK)], marked[sizeof(entry)];
	size_t len = strlen(name) + 2;
	char decimal[24];
	int64_t time;

	if (!at || at + len > cubin->data + cubin->len ||
	    !encode_time(call->first_input, mempcpy(entry, at, len), &time))
		return false;
	memcpy(mempcpy(marked, at, len), TIME_MARK, sizeof(TIME_MARK));
	snprintf(decimal, sizeof(decimal), "%" PRId64, time);
	return !span_has(buf_span(cubin), decimal) &&
	       replace_all(cubin, span_of(entry, len + TIME_BYTES),
			   span_of(marked, len + strlen(TIME_MARK)));
}

static void hide_roots(const struct root_map *roots, struct buf *cubin)
{
	struct buf out = { .failed = cubin->failed };

	for (size_t at = 0; at < cubin->len;) {
		struct span rest = span_of(cubin->data + at, cubin->len - at);
		bool begins = rest.data[0] == '/' && at && !is_name_byte(rest.data[-1]);
		size_t index = begins ? root_map_find_in_text(roots, rest) : 0;
		if (index && roots->at[index].in_line_table) {
			buf_append_text(&out, root_map_name(roots, index, ""));
			at += roots->at[index].text.len;
		} else {
			buf_append(&out, cubin->data + at++, 1);
		}
	}
	buf_deinit(cubin);
	*cubin = out;
}

bool line_table_hide(struct accesses *accesses, struct span cubin, struct buf *output)
{
	const struct root_map *roots = &accesses->entry->roots;
	bool wanted = false;

	for (size_t i = 1; i < roots->count; i++)
		wanted |= roots->at[i].in_line_table;
	if (!wanted || !elf_is_cubin(cubin) || span_has(cubin, "debug_info") ||
	    span_has(cubin, ROOT_PREFIX))
		return false;
	buf_append(output, cubin.data, cubin.len);
	accesses->evidence.line_table_moves = true;
	accesses->evidence.input_time_moves = hide_time(accesses->call, output);
	hide_roots(roots, output);
	return true;
}

void line_table_reveal(const struct invocation *call, struct span cubin, struct buf *out)
{
	uint8_t encoded[TIME_BYTES];
	int64_t time;

	root_map_reveal(&call->entry.roots, cubin, out);
	if (!span_has(buf_span(out), TIME_MARK))
		return;
	if (encode_time(call->first_input, encoded, &time))
		replace_all(out, span_of_text(TIME_MARK), span_of(encoded, sizeof(encoded)));
	else
		out->failed = true;
}
