#include "compiler/adapters.h"

#include <stdlib.h>
#include <string.h>

extern const struct compiler nvrtc_compiler, nvjitlink_compiler, nvvm_compiler, nvcc_compiler,
	ptxas_compiler, hostcc_compiler, tileiras_compiler;

const struct compiler *const compilers[] = { &nvrtc_compiler, &nvjitlink_compiler, &nvvm_compiler,
					     NULL };

const struct compiler *const client_compilers[] = { &nvcc_compiler, &ptxas_compiler,
						    &hostcc_compiler, &tileiras_compiler, NULL };

_Static_assert(COUNT_OF(compilers) - 1 <= COMPILERS_MAX, "a toolkit has room for each");

const struct compiler *compiler_for(enum request_kind kind)
{
	const struct compiler *const *each =
		request_types[kind].client_made ? client_compilers : compilers;

	if (any_adapter.kinds & 1U << kind)
		return &any_adapter;
	while (*each && !((*each)->kinds & 1U << kind))
		each++;
	return *each;
}

const struct compiler *compiler_at(size_t index)
{
	size_t libraries = COUNT_OF(compilers) - 1, programs = COUNT_OF(client_compilers) - 1;

	if (index < libraries)
		return compilers[index];
	if (index < libraries + programs)
		return client_compilers[index - libraries];
	return adapter_at(index - libraries - programs);
}

const struct compiler *compiler_of(const struct request *request)
{
	const struct compiler *compiler = compiler_for(request->kind);

	if (compiler == &any_adapter && request->compiler && adapter_named(request->compiler))
		return adapter_named(request->compiler);
	return compiler;
}

const struct compiler *compiler_named(const char *name)
{
	const struct compiler *const *each = compilers;

	while (*each && strcmp((*each)->name, name) != 0)
		each++;
	return *each;
}

const struct compiler *compiler_run_as(const char *name)
{
	const struct compiler *const *each = client_compilers;

	while (*each && !(*each)->program->is_named(name))
		each++;
	return *each;
}

static const char *first_set(const char *const *names)
{
	while (names && *names && !getenv(*names))
		names++;
	return names ? *names : NULL;
}

/* What their shared parts read in 12.1 to 13.5, less what tunes locks and caches. */
const char *const compiler_common_variables[] = {
	"NV_NVVM_VERSION",    "LLVM_OVERRIDE_PRODUCER",
	"NVRTC_APPEND_FLAGS", "NVVM_IR_VER_CHK",
	"NVRTCWIZ",	      "EDG_BASE",
	"EDG_MODULES_PATH",   "DUMP_KNOBS_TO_FILE",
	"FINALIZER_CUBIE",    "FINALIZER_USE_LEGACY_ELF_BUILDER",
	"CAN_FINALIZE_DEBUG", NULL
};

const char *compiler_variable_set(const struct compiler *compiler)
{
	const char *found = first_set(compiler_common_variables);

	return found ? found : first_set(compiler->variables);
}
