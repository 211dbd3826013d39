#include "client/dropin/function.h"

#include "client/dropin/shadow.h"

#include <string.h>

static void *destroy(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	shadow_free(shadow);
	return binding->real;
}

static void *unknown_getter(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	if (shadow)
		shadow_catch_up(shadow, BYPASS_API, "the cache does not hold what was asked for");
	return binding->real;
}

static void *unknown(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	if (shadow)
		shadow_step_aside(shadow, BYPASS_API,
				  "it was given to a function that cubind cannot answer for");
	return binding->real;
}

/* The bytes of the getter's part; or NULL, with the real handle ready to answer. */
static const struct span *served_part(const struct binding *binding, struct call *call,
				      struct shadow *shadow)
{
	enum result_part part = binding->function->part;

	/* NVRTC refuses a null pointer in every state, whereas nvJitLink may log that. */
	if (!shadow || (!call->args[1] && shadow->library->kind == COMPILER_NVRTC))
		return NULL;
	if (call->args[1] && shadow_holds(shadow, part))
		return &shadow->served.result.parts[part];
	/* To read a log changes nothing, and a handle that is not behind has its own. */
	if (!call->args[1] || part > PART_INFO_LOG || shadow->replay)
		unknown_getter(binding, call, shadow);
	return NULL;
}

static void *get_size(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int refusal = shadow && call->args[1] ? nvjitlink_refuse_size(binding, shadow) : 0;

	if (refusal)
		return call_return(call, refusal);
	const struct span *bytes = served_part(binding, call, shadow);
	if (!bytes)
		return binding->real;
	memcpy(call->args[1], &bytes->len, sizeof(bytes->len));
	return call_return(call, 0);
}

static void *get_bytes(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	const struct span *bytes = served_part(binding, call, shadow);

	/* The real handle has nothing there either, and knows whether that means writing a NUL. */
	if (!bytes || !bytes->len)
		return binding->real;
	memcpy(call->args[1], bytes->data, bytes->len);
	return call_return(call, 0);
}

#define GETTERS(name, part)                               \
	{ name, get_bytes, HANDLE_FIRST, part },          \
	{                                                 \
		name "Size", get_size, HANDLE_FIRST, part \
	}

static const struct function functions[] = {
	{ "nvrtcCreateProgram", nvrtc_create, HANDLE_NONE, 0 },
	{ "nvrtcAddNameExpression", nvrtc_add_name, HANDLE_FIRST, 0 },
	{ "nvrtcCompileProgram", nvrtc_compile, HANDLE_FIRST, 0 },
	{ "nvrtcGetLoweredName", nvrtc_lowered_name, HANDLE_FIRST, 0 },
	{ "nvrtcDestroyProgram", destroy, HANDLE_POINTED_TO, 0 },
	{ "nvrtcSetFlowCallback", unknown, HANDLE_FIRST, 0 },
	GETTERS("nvrtcGetProgramLog", PART_LOG),
	GETTERS("nvrtcGetCUBIN", PART_CUBIN),
	GETTERS("nvrtcGetPTX", PART_PTX),
	GETTERS("nvrtcGetLTOIR", PART_LTOIR),
	GETTERS("nvrtcGetNVVM", PART_LTOIR),
	GETTERS("nvrtcGetOptiXIR", PART_OPTIXIR),
	GETTERS("nvrtcGetTileIR", PART_TILEIR),

	{ "nvJitLinkCreate", nvjitlink_create, HANDLE_NONE, 0 },
	{ "nvJitLinkAddData", nvjitlink_add_data, HANDLE_FIRST, 0 },
	{ "nvJitLinkAddFile", nvjitlink_add_file, HANDLE_FIRST, 0 },
	{ "nvJitLinkComplete", nvjitlink_complete, HANDLE_FIRST, 0 },
	{ "nvJitLinkDestroy", destroy, HANDLE_POINTED_TO, 0 },
	GETTERS("nvJitLinkGetErrorLog", PART_LOG),
	GETTERS("nvJitLinkGetInfoLog", PART_INFO_LOG),
	GETTERS("nvJitLinkGetLinkedCubin", PART_CUBIN),
	GETTERS("nvJitLinkGetLinkedPtx", PART_PTX),
	GETTERS("nvJitLinkGetLinkedLTOIR", PART_LTOIR),
};

static const char *const left_alone[] = {
	/* These take no handle. */
	"nvrtcVersion",
	"nvrtcGetErrorString",
	"nvrtcGetNumSupportedArchs",
	"nvrtcGetSupportedArchs",
	"nvrtcGetPCHHeapSize",
	"nvrtcSetPCHHeapSize",
	"nvrtcGetBundledHeadersInfo",
	"nvrtcInstallBundledHeaders",
	"nvrtcRemoveBundledHeaders",
	"nvJitLinkVersion",
	/* A handle that has not compiled says that no header was precompiled, which is so. */
	"nvrtcGetPCHCreateStatus",
	"nvrtcGetPCHHeapSizeRequired",
};

/* "nvJitLinkCreate" out of "__nvJitLinkCreate_12_4". */
static struct span plain_name(const char *symbol)
{
	if (!text_starts_with(symbol, "__nvJitLink"))
		return span_of_text(symbol);
	size_t len = strcspn(symbol + 2, "_");
	const char *suffix = symbol + 2 + len;
	bool numeric = *suffix && !suffix[strspn(suffix, "_0123456789")];
	return numeric ? span_of(symbol + 2, len) : span_of_text(symbol);
}

const struct function *function_named(const char *symbol)
{
	static const struct function getter = { "", unknown_getter, HANDLE_ANYWHERE, 0 };
	static const struct function other = { "", unknown, HANDLE_ANYWHERE, 0 };
	struct span name = plain_name(symbol);

	for (size_t i = 0; i < COUNT_OF(functions); i++)
		if (span_equal(name, span_of_text(functions[i].name)))
			return &functions[i];
	for (size_t i = 0; i < COUNT_OF(left_alone); i++)
		if (span_equal(name, span_of_text(left_alone[i])))
			return NULL;
	const char *plain = (const char *)name.data;
	return text_starts_with(plain, "nvrtcGet") || text_starts_with(plain, "nvJitLinkGet")
		       ? &getter
		       : &other;
}
