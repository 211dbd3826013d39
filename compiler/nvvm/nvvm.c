#include "compiler/run.h"

#include <errno.h>
#include <string.h>

/* The values of nvvmResult that cubind acts on. */
enum {
	OUT_OF_MEMORY = 1,
	PROGRAM_CREATION_FAILURE = 2,
};

/* In the order of the descriptor's `functions`. add[1] adds a module lazily. */
struct nvvm_api {
	int (*create)(void **program);
	int (*add[2])(void *program, const char *data, size_t size, const char *name);
	int (*verify)(void *program, int count, const char **options);
	int (*compile)(void *program, int count, const char **options);
} __attribute__((may_alias));

static const struct option_rule options[] = {
	{ "-arch", FORM_EQUALS, OPTION_ARCH },
	{ "-gen-lto", FORM_FLAG, OPTION_LTO },
	{ NULL, FORM_FLAG, OPTION_OTHER },
};

/* Verifying leaves nothing behind for a compile, so the two are requests of their own. */
static int run_modules(struct run *run)
{
	const struct nvvm_api *api = (const struct nvvm_api *)run->loaded->functions;
	const struct request *request = run->request;
	bool compiles = request->kind == REQUEST_IR_COMPILE;

	run->status = api->create(&run->handle);
	for (size_t i = 0; run->status == 0 && i < request->item_count; i++) {
		const struct request_item *module = &request->items[i];
		const char *aligned = arena_copy(&run->arena, module->data);
		if (!aligned)
			return -ENOMEM;
		run->status = api->add[module->type == MODULE_LAZY](run->handle, aligned,
								    module->data.len, module->name);
	}
	if (run->status == 0)
		run->status = (compiles ? api->compile : api->verify)(
			run->handle, (int)run->option_count, run->options);

	int r = run_put_parts(run, PART_LOG);
	if (r < 0 || !compiles || !run->handle)
		return r;
	return run_put_part(run, option_find(request, OPTION_LTO, NULL) ? PART_LTOIR : PART_PTX);
}

static enum failure classify(int status)
{
	if (status == OUT_OF_MEMORY)
		return FAILURE_MEMORY;
	return status == PROGRAM_CREATION_FAILURE ? FAILURE_UNCACHEABLE : 0;
}

/* The first function that the first module defines, if that is text. */
static struct span first_function(const struct request *request)
{
	const char *text = request->item_count ? (const char *)request->items->data.data : "";
	const char *line = strstr(text, "\ndefine "), *name = line ? strchr(line, '@') : NULL;

	if (!name)
		return span_of("", 0);
	name += strspn(name, "@\"");
	return span_of(name, strcspn(name, "\"(\n"));
}

const struct compiler nvvm_compiler = {
	.name = "nvvm",
	.title = "libNVVM",
	.kinds = 1 << REQUEST_IR_COMPILE | 1 << REQUEST_IR_VERIFY,
	.library = "libnvvm",
	.location = "{.,{..,../../..,../../cuda_nvcc}/nvvm/lib64}/libnvvm.so*",
	.options = options,
	.variables = (const char *const[]){ "LIBNVVM_NVVM_VERSION", NULL },
	.version = "nvvmVersion",
	.destroy = "nvvmDestroyProgram",
	.getters = { [PART_LOG] = "nvvmGetProgramLog",
		     [PART_PTX] = "nvvmGetCompiledResult",
		     [PART_LTOIR] = "nvvmGetCompiledResult" },
	.functions = { "nvvmCreateProgram", "nvvmAddModuleToProgram", "nvvmLazyAddModuleToProgram",
		       "nvvmVerifyProgram", "nvvmCompileProgram" },
	.required = 5,
	.run = run_modules,
	.classify = classify,
	.name_of = first_function,
	.crash_hint = "on IR that does not verify",
};
