#include "compiler/tools.h"

#include <string.h>

#define NVIDIA "Cuda compilation tools"
#define GCC "COLLECT_GCC_OPTIONS"
#define CLANG "CCC_OVERRIDE_OPTIONS"

static const struct tool tools[] = {
	{ "nvcc", NVIDIA, 0 },
	{ "cudafe++", NVIDIA, 0 },
	{ "cicc", NVIDIA, 0 },
	{ "ptxas", NVIDIA, TOOL_RECORDS_FILE_TIMES },
	{ "ptxas-blackwell", NVIDIA, TOOL_RECORDS_FILE_TIMES },
	{ "tileiras", NVIDIA, 0 },
	{ "fatbinary", NVIDIA, 0 },
	{ "nvlink", NVIDIA, 0 },
	{ "cc", GCC, 0 },
	{ "c++", GCC, 0 },
	{ "gcc", GCC, 0 },
	{ "g++", GCC, 0 },
	{ "cc1", GCC, TOOL_PREPROCESSES },
	{ "cc1plus", GCC, TOOL_PREPROCESSES },
	{ "collect2", GCC, 0 },
	{ "lto-wrapper", GCC, 0 },
	{ "lto1", GCC, 0 },
	{ "clang", CLANG, TOOL_PREPROCESSES },
	{ "clang++", CLANG, TOOL_PREPROCESSES },
	{ "as", "GNU assembler", TOOL_KEEPS_EMPTY_OUTPUT | TOOL_ASSEMBLES },
	{ "ld", "GNU ld", TOOL_KEEPS_EMPTY_OUTPUT | TOOL_LINKS },
	{ "ld.bfd", "GNU ld", TOOL_KEEPS_EMPTY_OUTPUT | TOOL_LINKS },
	{ "ld.gold", "GNU gold", TOOL_KEEPS_EMPTY_OUTPUT },
	{ "lld", "LLD_REPRODUCE", 0 },
	{ "ccache", "CCACHE_", TOOL_COMPILER_CACHE },
	{ "sh", "", TOOL_SHELL },
	{ "dash", "", TOOL_SHELL },
	{ "bash", "", TOOL_SHELL },
	{ "date", "", TOOL_REPORTS_CLOCK },
	{ "hostname", "", TOOL_REPORTS_MACHINE },
	{ "uname", "", TOOL_REPORTS_MACHINE },
	{ "id", "", TOOL_REPORTS_MACHINE },
	{ "whoami", "", TOOL_REPORTS_MACHINE },
	{ "nproc", "", TOOL_REPORTS_MACHINE },
	{ "getconf", "", TOOL_REPORTS_MACHINE },
};

bool tool_name_has_stem(const char *name, const char *stem)
{
	const char *end = name + strlen(name), *dash = strrchr(name, '-');
	size_t len = strlen(stem);

	if (dash && !dash[1 + strspn(dash + 1, "0123456789.")])
		end = dash;
	if ((size_t)(end - name) < len || memcmp(end - len, stem, len) != 0)
		return false;
	return end - len == name || *(end - len - 1) == '-';
}

const struct tool *tool_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(tools); i++)
		if (tool_name_has_stem(name, tools[i].stem))
			return &tools[i];
	return NULL;
}
