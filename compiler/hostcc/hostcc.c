/* GCC and Clang, where they compile the host side of a CUDA extension. */
#include "compiler/compiler.h"
#include "compiler/tools.h"

/* The first rule that fits counts. An option with no role is here so that its value is skipped. */
static const struct option_rule options[] = {
	{ "-c", FORM_FLAG, OPTION_MODE },
	{ "-shared", FORM_FLAG, OPTION_MODE },
	{ "-gsplit-dwarf", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "--coverage", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-ftest-coverage", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-fprofile-", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-save-temps", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-ftime-", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-fmem-report", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-fdump-", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-fmodules", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-Wp,-M", FORM_PREFIX, OPTION_UNCACHEABLE },
	{ "-ffile-prefix-map", FORM_EQUALS, OPTION_PREFIX_MAP },
	{ "-fcuda-rdc", FORM_PREFIX, OPTION_RELOCATABLE },
	{ "-fgpu-rdc", FORM_PREFIX, OPTION_RELOCATABLE },
	{ "-x", FORM_ATTACHED, OPTION_LANGUAGE },
	{ "-o", FORM_ATTACHED, OPTION_OUTPUT },
	{ "--output", FORM_VALUE, OPTION_OUTPUT },
	{ "-MD", FORM_FLAG, OPTION_DEPENDENCIES },
	{ "-MMD", FORM_FLAG, OPTION_DEPENDENCIES },
	{ "-MF", FORM_ATTACHED, OPTION_DEPFILE },
	{ "-MT", FORM_ATTACHED, OPTION_DEPFILE_TARGET },
	{ "-MQ", FORM_ATTACHED, OPTION_DEPFILE_TARGET },
	{ "-I", FORM_ATTACHED, OPTION_INCLUDE_DIR },
	{ "-isystem", FORM_ATTACHED, OPTION_INCLUDE_DIR },
	{ "-iquote", FORM_ATTACHED, OPTION_INCLUDE_DIR },
	{ "-idirafter", FORM_ATTACHED, OPTION_INCLUDE_DIR },
	{ "-include", FORM_VALUE, OPTION_PRE_INCLUDE },
	{ "-imacros", FORM_VALUE, OPTION_PRE_INCLUDE },
	{ "-L", FORM_ATTACHED, OPTION_LIBRARY_DIR },
	{ "@", FORM_PREFIX, OPTION_OPTIONS_FILE },
	{ "-Xlinker", FORM_VALUE, OPTION_OTHER },
	{ "-E", FORM_FLAG, OPTION_UNTOUCHED },
	{ "-M", FORM_FLAG, OPTION_UNTOUCHED },
	{ "-MM", FORM_FLAG, OPTION_UNTOUCHED },
	{ "-v", FORM_FLAG, OPTION_UNTOUCHED },
	{ "-###", FORM_FLAG, OPTION_UNTOUCHED },
	{ "--version", FORM_FLAG, OPTION_UNTOUCHED },
	{ "--help", FORM_FLAG, OPTION_UNTOUCHED },
	{ "-cc1", FORM_FLAG, OPTION_UNTOUCHED },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

/* As in g++, gcc-13 and x86_64-conda-linux-gnu-c++. */
static bool is_named(const char *name)
{
	static const char *const stems[] = { "cc", "c++", "gcc", "g++", "clang", "clang++" };

	for (size_t i = 0; i < COUNT_OF(stems); i++)
		if (tool_name_has_stem(name, stems[i]))
			return true;
	return false;
}

const struct compiler hostcc_compiler = {
	.name = "hostcc",
	.title = "the host compiler",
	.kinds = 1 << REQUEST_RUN_HOST,
	.options = options,
	.variables = (const char *const[]){ "GCC_EXEC_PREFIX",
					    "GCC_ROOT",
					    "G++_ROOT",
					    "BINUTILS_ROOT",
					    "GCC_COMPARE_DEBUG",
					    "GCC_CPUINFO",
					    "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
					    "COMPILER_PATH",
					    "LPATH",
					    "DEPENDENCIES_OUTPUT",
					    "SUNPRO_DEPENDENCIES",
					    "COLLECT_*",
					    "GNUTARGET",
					    "LDEMULATION",
					    "LD_RUN_PATH",
					    "LIBCTF_DEBUG",
					    "CCC_*",
					    "CLANG_*",
					    "SDKROOT",
					    "LLD_*",
					    "CCACHE_*",
					    NULL },
	.program =
		&(const struct program){
			.is_named = is_named,
			.inputs = (const char *const[]){ ".c", ".cc", ".cpp", ".cxx", ".C", ".cu",
							 ".o", ".a", NULL },
			.needed_header = "cuda_runtime.h",
			.slow_link_option = "-ltorch_cuda",
			.selected_by = "nvcc",
			.needs_mode = true,
		},
};
