#include "compiler/options.h"

#include <string.h>
#include <unistd.h>

/* NVRTC trims these from both ends of every string, and keeps them inside one. */
#define BLANKS " \t\n\v\f\r"

enum option_form {
	FORM_FLAG, /* -x */
	FORM_EQUALS, /* -x, or -x=v */
	FORM_VALUE, /* -x=v, or -x and v as two strings */
	FORM_JOINED, /* those, -xv and "-x v" */
};

struct option_rule {
	const char *name;
	enum option_form form;
	enum option_role role;
};

/* Options with OPTION_OTHER are here so that their values are not taken for options. */
static const struct option_rule nvrtc_rules[] = {
	{ "-I", FORM_JOINED, OPTION_INCLUDE_DIR },
	{ "-D", FORM_JOINED, OPTION_OTHER },
	{ "-arch", FORM_VALUE, OPTION_ARCH },
	{ "--gpu-architecture", FORM_VALUE, OPTION_ARCH },
	{ "--include-path", FORM_VALUE, OPTION_INCLUDE_DIR },
	{ "-include", FORM_VALUE, OPTION_PRE_INCLUDE },
	{ "--pre-include", FORM_VALUE, OPTION_PRE_INCLUDE },
	{ "--define-macro", FORM_VALUE, OPTION_OTHER },
	{ "-U", FORM_JOINED, OPTION_OTHER },
	{ "--undefine-macro", FORM_VALUE, OPTION_OTHER },
	{ "-Xptxas", FORM_VALUE, OPTION_OTHER },
	{ "--ptxas-options", FORM_VALUE, OPTION_OTHER },
	{ "-G", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "--device-debug", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-lineinfo", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "--generate-line-info", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-dc", FORM_FLAG, OPTION_RELOCATABLE },
	{ "--device-c", FORM_FLAG, OPTION_RELOCATABLE },
	{ "-rdc", FORM_VALUE, OPTION_RELOCATABLE },
	{ "--relocatable-device-code", FORM_VALUE, OPTION_RELOCATABLE },
	{ "-ewp", FORM_FLAG, OPTION_RELOCATABLE },
	{ "--extensible-whole-program", FORM_FLAG, OPTION_RELOCATABLE },
	{ "-dlto", FORM_FLAG, OPTION_LTO },
	{ "--dlink-time-opt", FORM_FLAG, OPTION_LTO },
	{ "-optix-ir", FORM_FLAG, OPTION_OPTIX },
	{ "--optix-ir", FORM_FLAG, OPTION_OPTIX },
	{ "--use-bundled-headers", FORM_EQUALS, OPTION_BUNDLED_HEADERS },
	{ "-pch", FORM_FLAG, OPTION_PCH_HINT },
	{ "--pch", FORM_FLAG, OPTION_PCH_HINT },
	{ "-pch-dir", FORM_VALUE, OPTION_PCH_HINT },
	{ "--pch-dir", FORM_VALUE, OPTION_PCH_HINT },
	{ "-create-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "--create-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-use-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "--use-pch", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-time", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "--time", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "-fdevice-time-trace", FORM_VALUE, OPTION_UNCACHEABLE },
	{ "--fdevice-time-trace", FORM_VALUE, OPTION_UNCACHEABLE },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

static const struct option_rule nvjitlink_rules[] = {
	{ "-arch", FORM_EQUALS, OPTION_ARCH },	    { "-lto", FORM_FLAG, OPTION_LTO },
	{ "-g", FORM_FLAG, OPTION_DEBUG_INFO },	    { "-lineinfo", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-time", FORM_FLAG, OPTION_UNCACHEABLE }, { NULL, FORM_FLAG, OPTION_OTHER },
};

/* Not strspn, which costs several times as much, as every hit calls this. */
static const char *skip_blanks(const char *text)
{
	while (*text && *text <= ' ' && strchr(BLANKS, *text))
		text++;
	return text;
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
	if (*skip_blanks(rest) == 0) {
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
	const struct option_rule *rule =
		request->kind == REQUEST_COMPILE ? nvrtc_rules : nvjitlink_rules;
	*use = (struct option_use){ .first = *cursor, .last = *cursor };
	for (; rule->name && text[0] == '-'; rule++) {
		if (text[1] == rule->name[1] && text_starts_with(text, rule->name) &&
		    match_rest(rule, text + strlen(rule->name), request, use)) {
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

static uint64_t initials_bit(const char *name)
{
	return name[0] ? UINT64_C(1) << ((name[0] * 5 + name[1]) & 63) : 0;
}

const char *compiler_variable_set(void)
{
	/* All that NVRTC 12.1 to 13.5 reads, less those that tune its locking, caches and PCH. */
	static const char *const names[] = {
		"NV_NVVM_VERSION",    "LLVM_OVERRIDE_PRODUCER",
		"NVRTC_APPEND_FLAGS", "NVVM_IR_VER_CHK",
		"NVRTCWIZ",	      "EDG_BASE",
		"EDG_MODULES_PATH",   "DUMP_KNOBS_TO_FILE",
		"FINALIZER_CUBIE",    "FINALIZER_USE_LEGACY_ELF_BUILDER",
		"CAN_FINALIZE_DEBUG",
	};
	uint64_t initials = 0;

	/* This is on the path of every hit, so most variables are passed over at a glance. */
	for (size_t i = 0; i < COUNT_OF(names); i++)
		initials |= initials_bit(names[i]);
	for (char **entry = environ; entry && *entry; entry++) {
		for (size_t i = 0; initials & initials_bit(*entry) && i < COUNT_OF(names); i++) {
			const char *name = names[i];
			if ((*entry)[0] == name[0] && (*entry)[1] == name[1] &&
			    text_starts_with(*entry, name) && (*entry)[strlen(name)] == '=')
				return name;
		}
	}
	return NULL;
}
