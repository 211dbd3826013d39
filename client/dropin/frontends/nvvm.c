/* libNVVM: modules are added for real, and verifying and compiling come from the cache. */
#include "client/dropin/shadow.h"

static void *create(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int (*real)(void **) = binding->real;
	void **handle = call->args[0];
	int status = real(handle);

	(void)shadow;
	if (status == 0)
		shadow_new(*handle, binding->library, REQUEST_IR_VERIFY);
	return call_return(call, status);
}

static void *add(const struct binding *binding, struct call *call, struct shadow *shadow,
		 uint32_t type)
{
	int (*real)(void *, const void *, size_t, const char *) = binding->real;
	struct span data = span_of(call->args[1], (size_t)call->args[2]);

	/* numba-cuda verifies before it adds libdevice. With no log, that left no trace. */
	if (shadow && shadow->replay && shadow->request.kind == REQUEST_IR_VERIFY &&
	    shadow->served.result.parts[PART_LOG].len <= 1)
		shadow->replay = NULL;
	if (shadow && shadow->replay)
		shadow_step_aside(shadow, BYPASS_API, "a module came after the program was used");
	int status = real(call->args[0], data.data, data.len, call->args[3]);
	if (shadow && !shadow->bypass && status == 0)
		shadow_add_input(shadow, type, data, call->args[3]);
	return call_return(call, status);
}

static void *add_module(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return add(binding, call, shadow, 0);
}

static void *add_lazily(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return add(binding, call, shadow, MODULE_LAZY);
}

static void *answer(const struct binding *binding, struct call *call, struct shadow *shadow,
		    enum request_kind kind)
{
	if (shadow && (shadow->bypass || shadow->request.kind == REQUEST_IR_COMPILE))
		shadow_step_aside(shadow, BYPASS_API,
				  "the program was used again after its compile");
	return handle_compile(binding, call, shadow, kind);
}

static void *verify(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return answer(binding, call, shadow, REQUEST_IR_VERIFY);
}

static void *compile(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return answer(binding, call, shadow, REQUEST_IR_COMPILE);
}

/* One pair of getters gives PTX or LTO-IR. Until a compile, the real handle rightly has neither. */
static void *get_output(const struct binding *binding, struct call *call, struct shadow *shadow,
			function_handler *get)
{
	if (!shadow || shadow->request.kind != REQUEST_IR_COMPILE)
		return binding->real;
	struct function getter = { .part = shadow_holds(shadow, PART_LTOIR) ? PART_LTOIR
									    : PART_PTX };
	return get(&(struct binding){ &getter, binding->library, binding->real }, call, shadow);
}

static void *get_size(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return get_output(binding, call, shadow, handle_get_size);
}

static void *get_bytes(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	return get_output(binding, call, shadow, handle_get_bytes);
}

/* It gives out private functions, which could then be called on any program unseen. */
static void *expose(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	(void)shadow;
	binding->library->exposed = true;
	return binding->real;
}

static const struct function functions[] = {
	{ "nvvmCreateProgram", create, HANDLE_NONE, 0 },
	{ "nvvmAddModuleToProgram", add_module, HANDLE_FIRST, 0 },
	{ "nvvmLazyAddModuleToProgram", add_lazily, HANDLE_FIRST, 0 },
	{ "nvvmVerifyProgram", verify, HANDLE_FIRST, 0 },
	{ "nvvmCompileProgram", compile, HANDLE_FIRST, 0 },
	{ "nvvmGetCompiledResult", get_bytes, HANDLE_FIRST, 0 },
	{ "nvvmGetCompiledResultSize", get_size, HANDLE_FIRST, 0 },
	GETTERS("nvvmGetProgramLog", PART_LOG, handle_get_size),
	{ "nvvmDestroyProgram", handle_destroy, HANDLE_POINTED_TO, 0 },
	{ "__nvvmHandle", expose, HANDLE_NONE, 0 },
	{ "__nvvmHandleTarget", expose, HANDLE_NONE, 0 },
	{ 0 },
};

static const char *const left_alone[] = { "nvvmVersion",
					  "nvvmIRVersion",
					  "nvvmLLVMVersion",
					  "nvvmGetErrorString",
					  "nvvmDisableConcurrentAPI",
					  NULL };

extern const struct compiler nvvm_compiler;

const struct frontend nvvm_frontend = {
	.compiler = &nvvm_compiler,
	.prefix = "nvvm",
	.functions = functions,
	.left_alone = left_alone,
	.internal_error = 2, /* NVVM_ERROR_PROGRAM_CREATION_FAILURE */
};
