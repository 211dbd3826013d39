#include "compiler/compiler.h"

#include <string.h>

/* Line information names the files of the PTX's own .file lines, so -lineinfo has no role. */
static const struct option_rule options[] = {
	{ "-arch", FORM_VALUE, OPTION_ARCH },
	{ "--gpu-name", FORM_VALUE, OPTION_ARCH },
	{ "-o", FORM_VALUE, OPTION_OUTPUT },
	{ "--output-file", FORM_VALUE, OPTION_OUTPUT },
	{ "-g", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "--device-debug", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-optf", FORM_VALUE, OPTION_OPTIONS_FILE },
	{ "--options-file", FORM_VALUE, OPTION_OPTIONS_FILE },
	{ "-V", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "--version", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "-h", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "--help", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "-ias", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "--input-as-string", FORM_EQUALS, OPTION_UNTOUCHED },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

/* Triton has a second copy, ptxas-blackwell. */
static bool is_named(const char *name)
{
	return strcmp(name, "ptxas") == 0 || text_starts_with(name, "ptxas-");
}

const struct compiler ptxas_compiler = {
	.name = "ptxas",
	.title = "ptxas",
	.kinds = 1 << REQUEST_RUN_ASSEMBLER,
	.options = options,
	.program = &(const struct program){ .is_named = is_named, .relocatable = true },
};
