#include "client/dropin/function.h"

#include "client/dropin/elf.h"

#include <string.h>

const struct frontend *frontend_of_symbol(const char *symbol)
{
	if (symbol[0] == '_' && symbol[1] == '_')
		symbol += 2;
	for (const struct frontend *const *each = frontends; *each; each++) {
		const char *rest = after_prefix(symbol, (*each)->prefix);
		if (rest && *rest >= 'A' && *rest <= 'Z')
			return *each;
	}
	return NULL;
}

/* Wheels that carry a copy rename it, as in libname-672ee683.so.12. */
const struct frontend *frontend_of_soname(const char *soname)
{
	const struct frontend *const *each = frontends;

	while (*each && !after_prefix(soname, (*each)->compiler->library))
		each++;
	return *each;
}

/* "nameCreate" out of "__nameCreate_12_4". */
static struct span plain_name(const struct frontend *frontend, const char *symbol)
{
	if (symbol[0] != '_' || !frontend->compiler->old_suffix)
		return span_of_text(symbol);
	size_t len = strcspn(symbol + 2, "_");
	const char *suffix = symbol + 2 + len;
	bool numeric = *suffix && !suffix[strspn(suffix, "_0123456789")];
	return numeric ? span_of(symbol + 2, len) : span_of_text(symbol);
}

const struct function *function_named(const char *symbol)
{
	static const struct function getter = { "", handle_unknown_getter, HANDLE_ANYWHERE, 0 };
	static const struct function other = { "", handle_unknown, HANDLE_ANYWHERE, 0 };
	const struct frontend *frontend = frontend_of_symbol(symbol);

	if (!frontend)
		return NULL;
	struct span name = plain_name(frontend, symbol);
	for (const struct function *each = frontend->functions; each->name; each++)
		if (span_equal(name, span_of_text(each->name)))
			return each;
	for (const char *const *each = frontend->left_alone; *each; each++)
		if (span_equal(name, span_of_text(*each)))
			return NULL;
	const char *rest = after_prefix((const char *)name.data, frontend->prefix);
	return rest && after_prefix(rest, "Get") ? &getter : &other;
}
