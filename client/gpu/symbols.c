#include "client/gpu/symbols.h"

#include "compiler/demangle.h"

#include <errno.h>
#include <string.h>

#define CHOICES_MAX 50

struct name {
	const char *symbol;
	const char *expression; /* the first that lowers to it, or NULL */
	const char *key; /* its C++ name, squeezed */
};

/* From worst to best. */
enum fit {
	FIT_NONE,
	FIT_TAIL_OF_TEMPLATE, /* "k" for ns::k<int> */
	FIT_TAIL, /* "k" for ns::k */
	FIT_TEMPLATE, /* "k" for k<int> */
	FIT_WHOLE,
};

static size_t count_of(const struct names *names)
{
	return names->in_order.len / sizeof(struct name *);
}

static const struct name *name_at(const struct names *names, size_t index)
{
	return ((struct name *const *)names->in_order.data)[index];
}

/* A copy that does not depend on spacing, or on a leading "&" or "::". */
static char *squeeze(struct arena *arena, const char *text)
{
	char *copy = arena_text(arena, text + strspn(text, "&: \t\r\n")), *end = copy;

	for (const char *at = copy; at && *at; at++)
		if (!strchr(" \t\r\n", *at))
			*end++ = *at;
	if (copy)
		*end = 0;
	return copy;
}

void names_deinit(struct names *names)
{
	table_deinit(&names->by_symbol, NULL);
	table_deinit(&names->by_expression, NULL);
	buf_deinit(&names->in_order);
	arena_deinit(&names->arena);
}

bool names_failed(const struct names *names)
{
	return names->arena.failed || names->in_order.failed;
}

void names_add(struct names *names, struct span symbol)
{
	char readable[DEMANGLED_MAX];

	if (symbol.len == 0 || table_get(&names->by_symbol, symbol))
		return;
	struct name *name = arena_array(&names->arena, 1, sizeof(*name));
	if (!name || !(name->symbol = arena_copy(&names->arena, symbol)))
		return;
	demangle(readable, name->symbol);
	name->key = squeeze(&names->arena, readable);
	if (name->key && table_add(&names->by_symbol, span_of(name->symbol, symbol.len), name) == 0)
		buf_append(&names->in_order, &name, sizeof(struct name *));
	else
		names->arena.failed = true;
}

void names_add_expression(struct names *names, const char *expression, const char *symbol)
{
	struct name *name = table_get(&names->by_symbol, span_of_text(symbol));
	const char *key = name ? squeeze(&names->arena, expression) : NULL;

	if (!key || table_get(&names->by_expression, span_of_text(key)))
		return;
	if (!name->expression)
		name->expression = arena_text(&names->arena, expression);
	if (table_add(&names->by_expression, span_of_text(key), name) < 0)
		names->arena.failed = true;
}

bool names_has(const struct names *names, const char *symbol)
{
	return table_get(&names->by_symbol, span_of_text(symbol)) != NULL;
}

const char *names_symbol(const struct names *names, size_t index)
{
	return index < count_of(names) ? name_at(names, index)->symbol : NULL;
}

static enum fit fit_of(const struct name *name, const char *wanted)
{
	const char *arguments = strchrnul(name->key, '<');
	size_t len = strlen(wanted);

	for (const char *at = name->key; len && at < arguments; at += strspn(at, ":")) {
		bool whole = at == name->key;
		if (strcmp(at, wanted) == 0)
			return whole ? FIT_WHOLE : FIT_TAIL;
		if ((size_t)(arguments - at) == len && memcmp(at, wanted, len) == 0)
			return whole ? FIT_TEMPLATE : FIT_TAIL_OF_TEMPLATE;
		at = strchrnul(at, ':');
	}
	return FIT_NONE;
}

/* A symbol comes from a file, and the list may reach a terminal. */
static void append_printable(struct buf *out, const char *text)
{
	for (; *text; text++)
		buf_append(out, (uint8_t)*text < ' ' || *text == 0x7F ? "?" : text, 1);
}

static void list_choices(const struct names *names, const char *wanted, enum fit fit,
			 struct buf *out)
{
	char readable[DEMANGLED_MAX];
	size_t count = 0;

	for (size_t i = 0; i < count_of(names); i++) {
		const struct name *name = name_at(names, i);
		if (fit_of(name, wanted) != fit || ++count > CHOICES_MAX)
			continue;
		demangle(readable, name->symbol);
		const char *shown = name->expression ? name->expression : readable;
		buf_append_text(out, "\n  ");
		append_printable(out, shown);
		if (strcmp(shown, name->symbol) == 0)
			continue;
		buf_append_text(out, "  (");
		append_printable(out, name->symbol);
		buf_append_text(out, ")");
	}
	if (count > CHOICES_MAX)
		buf_printf(out, "\n  and %zu more", count - CHOICES_MAX);
}

long names_find(const struct names *names, const char *wanted, const char **symbol,
		struct buf *choices)
{
	const struct name *exact = table_get(&names->by_symbol, span_of_text(wanted));
	SCOPED(arena) scratch = { 0 };
	const char *key = exact ? NULL : squeeze(&scratch, wanted);
	enum fit best = FIT_NONE;
	long count = 0;

	if (key)
		exact = table_get(&names->by_expression, span_of_text(key));
	*symbol = exact ? exact->symbol : NULL;
	if (exact)
		return 1;
	if (!key)
		return -ENOMEM;
	for (size_t i = 0; i < count_of(names); i++) {
		enum fit fit = fit_of(name_at(names, i), key);
		if (fit == FIT_NONE || fit < best)
			continue;
		count = fit == best ? count + 1 : 1;
		best = fit;
		*symbol = name_at(names, i)->symbol;
	}
	if (count != 1)
		list_choices(names, key, best, choices);
	return count;
}
