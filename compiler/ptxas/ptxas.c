#include "compiler/compiler.h"

#include <string.h>

/* Line information names the files of the PTX's own .file lines, so -lineinfo has no role. */
static const struct option_rule options[] = {
	{ "-arch --gpu-name", FORM_VALUE, OPTION_ARCH },
	{ "-o --output-file", FORM_VALUE, OPTION_OUTPUT },
	{ "-g --device-debug", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-optf --options-file", FORM_VALUE, OPTION_OPTIONS_FILE },
	{ "-V --version", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "-h --help", FORM_EQUALS, OPTION_UNTOUCHED },
	{ "-ias --input-as-string", FORM_EQUALS, OPTION_UNTOUCHED },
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
