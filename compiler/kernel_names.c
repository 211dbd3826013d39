#include "compiler/kernel_names.h"

#include "compiler/demangle.h"
#include "proto/util/arena.h"
#include "proto/util/table.h"

#include <ctype.h>
#include <string.h>

/* Names after the first are listed while the list is no longer than this. */
#define LIST_LEN 80
/* These bound the time that the daemon's loop spends on one result, for each mark. */
#define SEARCHED_BYTES_MAX (16 << 20)
#define MATCHES_MAX 1024

/* What comes before a kernel's symbol. */
struct mark {
	const char *text;
	size_t overlap; /* how many of its last bytes are the symbol's first */
};

/* The first that finds any kernel is the one used. */
static const struct mark marks[] = {
	{ ".nv.constant0.", 0 }, /* a cubin's section for the kernel's parameters */
	{ "\n.visible .entry ", 0 },
	{ "\n.entry ", 0 },
	{ "__device_stub__Z",
	  2 }, /* nvcc's launcher, which shows even if the cubin is compressed */
};

struct search {
	const struct mark *mark;
	size_t bytes_left;
	size_t matches;
	struct table seen;
	struct arena arena;
	struct buf list;
	size_t unlisted;
};

static void add(struct search *search, struct span symbol)
{
	char terminated[DEMANGLED_MAX] = "", readable[DEMANGLED_MAX];

	memcpy(terminated, symbol.data, symbol.len);
	demangle(readable, terminated);
	/* CUB puts that one into every unit that includes it. */
	if (!*readable || strstr(readable, "::EmptyKernel<") ||
	    table_get(&search->seen, span_of_text(readable)))
		return;
	char *name = arena_text(&search->arena, readable);
	if (!name || table_add(&search->seen, span_of_text(name), name) < 0)
		return;
	if (!search->list.len)
		buf_append_text(&search->list, name);
	else if (!search->unlisted && search->list.len + strlen(name) <= LIST_LEN)
		buf_printf(&search->list, ", %s", name);
	else
		search->unlisted++;
}

static struct span symbol_at(const uint8_t *at, const uint8_t *end)
{
	size_t len = 0;

	while (at + len < end && len + 1 < DEMANGLED_MAX &&
	       (isalnum(at[len]) || at[len] == '_' || at[len] == '$'))
		len++;
	return span_of(at, len);
}

static void search_in(struct search *search, struct span code)
{
	size_t mark_len = strlen(search->mark->text);

	if (code.len > search->bytes_left)
		code.len = search->bytes_left;
	search->bytes_left -= code.len;
	const uint8_t *at = code.data, *end = code.data + code.len;
	for (; search->matches < MATCHES_MAX; search->matches++) {
		at = memmem(at, (size_t)(end - at), search->mark->text, mark_len);
		if (!at)
			return;
		at += mark_len - search->mark->overlap;
		add(search, symbol_at(at, end));
	}
}

static bool append_marked(struct buf *out, const struct result *result, const struct mark *mark)
{
	struct search search = { .mark = mark, .bytes_left = SEARCHED_BYTES_MAX };
	struct reader files = reader_of(result->encoded);

	search_in(&search, result->parts[PART_CUBIN]);
	search_in(&search, result->parts[PART_PTX]);
	for (struct result_file file; result_next_file(&files, &file);)
		if (file.data.len)
			search_in(&search, file.data);

	bool found = search.list.len > 0, whole = search.matches < MATCHES_MAX && search.bytes_left;
	buf_append(out, search.list.data, search.list.len);
	if (search.unlisted && whole)
		buf_printf(out, " and %zu more", search.unlisted);
	else if (search.unlisted)
		buf_append_text(out, " and more");
	table_deinit(&search.seen, NULL);
	arena_deinit(&search.arena);
	buf_deinit(&search.list);
	return found;
}

void kernel_names_append(struct buf *out, const struct result *result)
{
	for (size_t i = 0; i < COUNT_OF(marks); i++)
		if (append_marked(out, result, &marks[i]))
			return;
}
