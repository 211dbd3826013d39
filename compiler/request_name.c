#include "compiler/request_name.h"

#include "compiler/compiler.h"

#include <string.h>

bool name_says_nothing(const char *name)
{
	return !*name || *name == '<' || text_list_has("- stdin (null)", " ", name) ||
	       text_starts_with(name, "cubind_program") ||
	       text_starts_with(name, "default_program");
}

bool name_is_common(const char *name)
{
	return text_list_has("kernel.cu kernels.cu cuda.cu main.cu module.cu program.cu source.cu "
			     "tvm_kernels.cu",
			     " ", name);
}

struct span request_name_shown(const struct request *request, struct span kernel)
{
	const struct compiler *compiler = compiler_for(request->kind);
	const char *base = request->name ? basename(request->name) : "";

	if (!name_says_nothing(base))
		return span_of_text(base);
	if (!kernel.len && compiler->name_of)
		kernel = compiler->name_of(request);
	return kernel.len ? kernel : span_of_text(*base && *base != '<' ? base : "-");
}
