/* cuTile's assembler, which makes a cubin of Tile IR. */
#include "compiler/compiler.h"

#include <string.h>

static const struct option_rule options[] = {
	{ "-arch --arch", FORM_VALUE, OPTION_ARCH },
	{ "-gpu-name --gpu-name", FORM_VALUE, OPTION_ARCH },
	{ "-o --o", FORM_VALUE, OPTION_OUTPUT },
	{ "-output-file --output-file", FORM_VALUE, OPTION_OUTPUT },
	{ "-remarks-output-file --remarks-output-file", FORM_VALUE, OPTION_DEPFILE },
	{ "-g --device-debug", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-l", FORM_VALUE, OPTION_OTHER },
	{ "@", FORM_PREFIX, OPTION_OPTIONS_FILE },
	{ "--help", FORM_PREFIX, OPTION_UNTOUCHED },
	{ "--version", FORM_FLAG, OPTION_UNTOUCHED },
	{ "--list-versions", FORM_FLAG, OPTION_UNTOUCHED },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

static bool is_named(const char *name)
{
	return strcmp(name, "tileiras") == 0;
}

const struct compiler tileiras_compiler = {
	.name = "tileiras",
	.title = "tileiras",
	.kinds = 1 << REQUEST_RUN_TILE_ASSEMBLER,
	.options = options,
	.program = &(const struct program){ .is_named = is_named, .relocatable = true },
};
