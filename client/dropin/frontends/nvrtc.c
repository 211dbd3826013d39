/* NVRTC: every call is made for real, but for the compile and the questions about its result. */
#include "client/dropin/shadow.h"

#include <string.h>

struct nvrtc_state {
	const char **lowered; /* one for each name expression, once served */
};

static struct nvrtc_state *state_of(struct shadow *shadow)
{
	return shadow->state;
}

static void record_program(struct shadow *shadow, const struct call *call)
{
	const char *const *texts = call->args[4], *const *names = call->args[5];
	struct request *request = &shadow->request;
	struct arena *arena = &shadow->arena;
	size_t count = (size_t)call_int(call, 3);
	struct request_item *headers = arena_array(arena, count, sizeof(*headers));

	request->source = arena_text(arena, call->args[1]);
	request->name = arena_text(arena, call->args[2]);
	for (size_t i = 0; headers && i < count; i++) {
		if (!texts[i] || !names[i]) {
			shadow_step_aside(shadow, BYPASS_API, "a header is a null pointer");
			return;
		}
		struct span text = span_of_text(texts[i]);
		headers[i].name = arena_text(arena, names[i]);
		headers[i].data = span_of(arena_copy(arena, text), text.len);
	}
	request->items = headers;
	request->item_count = count;
}

static void *nvrtc_create(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int (*create)(void **, const char *, const char *, int, void *, void *) = binding->real;
	void **handle = call->args[0];
	int status = create(handle, call->args[1], call->args[2], call_int(call, 3), call->args[4],
			    call->args[5]);

	shadow = status == 0 ? shadow_new(*handle, binding->library, REQUEST_COMPILE) : NULL;
	if (shadow)
		record_program(shadow, call);
	return call_return(call, status);
}

static void *nvrtc_add_name(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int (*add_name)(void *, const char *) = binding->real;

	if (shadow)
		shadow_catch_up(shadow, BYPASS_API, "a name expression came after the compile");
	int status = add_name(call->args[0], call->args[1]);
	if (shadow && !shadow->bypass && status == 0) {
		const char *copy = arena_text(&shadow->arena, call->args[1]);
		buf_append(&shadow->grown, &copy, sizeof(copy));
		shadow->request.names = (const char *const *)shadow->grown.data;
		shadow->request.name_count = shadow->grown.len / sizeof(copy);
	}
	return call_return(call, status);
}

static void *nvrtc_compile(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	size_t count = shadow ? shadow->request.name_count : 0;

	if (shadow && (shadow->replay || shadow->bypass))
		shadow_step_aside(shadow, BYPASS_API, "the program was compiled a second time");
	else if (shadow)
		state_of(shadow)->lowered = arena_array(&shadow->arena, count, sizeof(char *));
	void *next = handle_compile(binding, call, shadow, REQUEST_COMPILE);
	if (shadow && !next)
		result_lowered_names(&shadow->served.result, state_of(shadow)->lowered, count);
	return next;
}

static void *nvrtc_lowered_name(const struct binding *binding, struct call *call,
				struct shadow *shadow)
{
	const char *expression = call->args[1];
	const char **lowered = call->args[2];

	if (!shadow || !shadow->held || !expression || !lowered)
		return binding->real;
	for (size_t i = 0; i < shadow->request.name_count; i++) {
		if (state_of(shadow)->lowered[i] &&
		    strcmp(shadow->request.names[i], expression) == 0) {
			*lowered = state_of(shadow)->lowered[i];
			return call_return(call, 0);
		}
	}
	shadow_catch_up(shadow, BYPASS_API, "the cache has no such lowered name");
	return binding->real;
}

static const struct function functions[] = {
	{ "nvrtcCreateProgram", nvrtc_create, HANDLE_NONE, 0 },
	{ "nvrtcAddNameExpression", nvrtc_add_name, HANDLE_FIRST, 0 },
	{ "nvrtcCompileProgram", nvrtc_compile, HANDLE_FIRST, 0 },
	{ "nvrtcGetLoweredName", nvrtc_lowered_name, HANDLE_FIRST, 0 },
	{ "nvrtcDestroyProgram", handle_destroy, HANDLE_POINTED_TO, 0 },
	{ "nvrtcSetFlowCallback", handle_unknown, HANDLE_FIRST, 0 },
	GETTERS("nvrtcGetProgramLog", PART_LOG, handle_get_size),
	GETTERS("nvrtcGetCUBIN", PART_CUBIN, handle_get_size),
	GETTERS("nvrtcGetPTX", PART_PTX, handle_get_size),
	GETTERS("nvrtcGetLTOIR", PART_LTOIR, handle_get_size),
	GETTERS("nvrtcGetNVVM", PART_LTOIR, handle_get_size),
	GETTERS("nvrtcGetOptiXIR", PART_OPTIXIR, handle_get_size),
	GETTERS("nvrtcGetTileIR", PART_TILEIR, handle_get_size),
	{ 0 },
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
	/* A handle that has not compiled says that no header was precompiled, which is so. */
	"nvrtcGetPCHCreateStatus",
	"nvrtcGetPCHHeapSizeRequired",
	NULL,
};

extern const struct compiler nvrtc_compiler;

const struct frontend nvrtc_frontend = {
	.compiler = &nvrtc_compiler,
	.prefix = "nvrtc",
	.functions = functions,
	.left_alone = left_alone,
	.oldest_major = 12,
	.internal_error = 11,
	.state_size = sizeof(struct nvrtc_state),
};
