/* Triton compiles in its own process; client/triton/ stands at its plug-in point. */
#include "compiler/compiler.h"

static const struct option_rule options[] = {
	{ "-arch", FORM_EQUALS, OPTION_ARCH },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

const struct compiler triton_compiler = {
	.name = "triton",
	.title = "Triton",
	.kinds = 1 << REQUEST_PLUGIN_KERNEL | 1 << REQUEST_PLUGIN_FILE,
	.options = options,
};
