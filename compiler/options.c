#include "compiler/options.h"

#include "compiler/compiler.h"

#include <string.h>

/* NVRTC trims these from both ends of every string, and keeps them inside one. */
#define BLANKS " \t\n\v\f\r"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static void set_value(struct option_use *use, const char *text)
{
	use->value = text;
	use->value_len = strlen(text);
	while (use->value_len && strchr(BLANKS, text[use->value_len - 1]))
		use->value_len--;
}

/* `rest` is what follows the rule's name in the option. */
static bool match_rest(const struct option_rule *rule, const char *rest,
		       const struct request *request, struct option_use *use)
{
	if (rule->form == FORM_PREFIX || (rule->form == FORM_ATTACHED && *rest)) {
		set_value(use, rest);
	} else if (*skip_blanks(rest) == 0) {
		if (rule->form >= FORM_VALUE && use->first + 1 < request->option_count)
			set_value(use, skip_blanks(request->options[++use->last]));
	} else if (rule->form >= FORM_EQUALS && *rest == '=') {
		set_value(use, rest + 1);
	} else if (rule->form == FORM_JOINED) {
		set_value(use, rest + strspn(rest, " "));
	} else {
		return false;
	}
	return true;
}

bool option_next(const struct request *request, size_t *cursor, struct option_use *use)
{
	if (*cursor >= request->option_count)
		return false;

	const char *text = skip_blanks(request->options[*cursor]);
	const struct option_rule *rule = compiler_for(request->kind)->options;
	*use = (struct option_use){ .first = *cursor, .last = *cursor };
	for (; rule->name && (text[0] == '-' || text[0] == '@'); rule++) {
		const char *space = text[1] == '-' ? strchr(rule->name, ' ') : NULL;
		const char *name = space ? space + 1 : rule->name;
		size_t len = text[1] == name[1] || !name[1] ? strcspn(name, " ") : 0;
		if (len && strncmp(text, name, len) == 0 &&
		    match_rest(rule, text + len, request, use)) {
			use->role = rule->role;
			break;
		}
	}
	if (use->role == OPTION_RELOCATABLE &&
	    span_equal(span_of(use->value, use->value_len), span_of_text("false")))
		use->role = OPTION_OTHER;
	*cursor = use->last + 1;
	return true;
}

bool option_find(const struct request *request, enum option_role role, struct option_use *use)
{
	struct option_use each;
	bool found = false;

	for (size_t cursor = 0; option_next(request, &cursor, &each);) {
		if (each.role != role)
			continue;
		found = true;
		if (use)
			*use = each;
	}
	return found;
}
