#include "daemon/prefix/moves.h"

#include "compiler/options.h"
#include "daemon/util/alloc.h"

#include <ctype.h>
#include <string.h>

/*
 * A moved name stands for GUARD(NUMBER), which begins a macro call that does not end. That is an
 * error also in an #if, in a pragma, in an unused template, and on the way to being made a string.
 */
#define GUARD "__cubind_guard"
#define GUARD_BODY "__cubind_open(((((((("
#define FIRST_NUMBER 700100

#define KEYWORD_IS_A_MACRO                                                                       \
	"defined typedef || defined bool || defined char || defined signed || defined unsigned " \
	"|| defined short || defined int || defined long || defined float || defined double"

static bool is_movable_value(struct span value)
{
	for (size_t i = 0; i < value.len; i++)
		if (!is_word_character((char)value.data[i]) && !strchr(".+-", value.data[i]))
			return false;
	return value.len && value.len <= 64;
}

void macros_find(struct macros *macros, const struct request *request)
{
	struct option_use use;

	macros->count = 0;
	for (size_t cursor = 0;
	     macros->count < MACROS_MAX && option_next(request, &cursor, &use);) {
		if (use.role != OPTION_DEFINE || !use.value || !isalpha((unsigned char)*use.value))
			continue;
		struct span name = word_at(use.value);
		if (use.value[name.len] != '=' || name.len > 64)
			continue;
		struct span value = span_of(use.value + name.len + 1, use.value_len - name.len - 1);
		if (is_movable_value(value))
			macros->at[macros->count++] = (struct macro){ use.last, name, value };
	}
}

bool moves_any(const struct moves *moves)
{
	return moves->macros.count || moves->typedef_names[0];
}

void moves_set_options(const struct moves *moves, struct request *request, struct arena *arena)
{
	static const char *const added[] = { "-D" GUARD "(n)=" GUARD_BODY, "-D__cubind_open(x)=@" };
	size_t count = COUNT_OF(added) + request->option_count;

	if (!moves_any(moves))
		return;
	const char **options = must(arena_array(arena, count, sizeof(*options)));
	memcpy(options, added, sizeof(added));
	for (size_t i = 0; i < request->option_count; i++)
		options[COUNT_OF(added) + i] = request->options[i];
	for (size_t i = 0; i < moves->macros.count; i++) {
		const struct macro *macro = &moves->macros.at[i];
		const char *text = request->options[macro->option];
		int kept = (int)((const char *)macro->value.data - text);
		options[COUNT_OF(added) + macro->option] =
			arena_printf(arena, "%.*s" GUARD "(%zu)", kept, text, FIRST_NUMBER + i);
	}
	request->options = options;
	request->option_count = count;
}

/* Appends lines that undefine the name, after an #error if a header has changed its meaning. */
static void put_release(struct span name, size_t number, struct buf *out)
{
	buf_printf(out,
		   "#undef " GUARD "\n#define " GUARD "(n) n\n#if %.*s != %zu\n#error\n#endif\n"
		   "#undef " GUARD "\n#define " GUARD "(n) " GUARD_BODY "\n#undef %.*s\n",
		   (int)name.len, name.data, number, (int)name.len, name.data);
}

/* Appends lines that compile only between declarations at file scope. */
static void put_scope_check(const char *name, struct buf *out)
{
	buf_printf(out,
		   "#if " KEYWORD_IS_A_MACRO "\n#error\n#endif\n"
		   "static_assert(true, \"\"); typedef int %s; typedef ::%s %s;\n",
		   name, name, name);
}

void moves_put_typedef_guard(const struct moves *moves, size_t line, struct buf *out)
{
	buf_printf(out, "#if __LINE__ != %zu\n#error\n#endif\n", line);
	put_scope_check("__cubind_before", out);
	for (const char *at = moves->typedef_names; *at; at = strchr(at, ' ') + 1) {
		int len = (int)word_at(at).len;
		buf_printf(out, "#ifdef %.*s\n#error\n#endif\n#define %.*s " GUARD "(%zu)\n", len,
			   at, len, at, FIRST_NUMBER - 1 - (size_t)(at - moves->typedef_names));
	}
}

void moves_put_typedef_check(const struct moves *moves, struct buf *out)
{
	for (const char *at = moves->typedef_names; *at; at = strchr(at, ' ') + 1)
		put_release(word_at(at), FIRST_NUMBER - 1 - (size_t)(at - moves->typedef_names),
			    out);
	put_scope_check("__cubind_after", out);
}

void moves_put_macros(const struct moves *moves, struct buf *out)
{
	for (size_t i = 0; i < moves->macros.count; i++) {
		const struct macro *macro = &moves->macros.at[i];
		put_release(macro->name, FIRST_NUMBER + i, out);
		buf_printf(out, "#define %.*s %.*s\n", (int)macro->name.len, macro->name.data,
			   (int)macro->value.len, macro->value.data);
	}
}

bool moves_are_proven(const struct result *result)
{
	const char *log = (const char *)result->parts[PART_LOG].data;

	/* The assembler comes last, and reports on the code alone. */
	return result->status == 0 && (!*log || text_starts_with(log, "ptxas "));
}
