/* What the drop-in does for the functions that compilers have in common. */
#include "client/dropin/shadow.h"

#include <string.h>

void *handle_destroy(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	shadow_free(shadow);
	return binding->real;
}

void *handle_unknown_getter(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	if (shadow)
		shadow_catch_up(shadow, BYPASS_API, "the cache does not hold what was asked for");
	return binding->real;
}

void *handle_unknown(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	(void)call;
	if (shadow)
		shadow_step_aside(shadow, BYPASS_API,
				  "it was given to a function that cubind cannot answer for");
	return binding->real;
}

typedef int compile_function(void *handle, int count, const char *const *options);

static void replay_compile(struct shadow *shadow)
{
	compile_function *compile = shadow->skipped;
	bool counts = !request_type(&shadow->request)->is_step;
	uint64_t began_us = counts ? shadow_begin_bypass(shadow, shadow->library) : 0;

	compile(shadow->handle, (int)shadow->request.option_count, shadow->request.options);
	if (counts)
		shadow_end_bypass(shadow, shadow->library, began_us);
}

void *handle_compile(const struct binding *binding, struct call *call, struct shadow *shadow,
		     enum request_kind kind)
{
	if (shadow && !shadow->bypass && shadow_set_options(shadow, call)) {
		/* An earlier step, such as a verification, left only a log, which this replaces. */
		shadow->replay = NULL;
		shadow->request.kind = kind;
		if (shadow_ask(shadow)) {
			shadow->skipped = binding->real;
			shadow->replay = replay_compile;
			return call_return(call, shadow->served.result.status);
		}
	}
	if (!call->args[0] || request_types[kind].is_step)
		return binding->real;
	compile_function *compile = binding->real;
	uint64_t began_us = shadow_begin_bypass(shadow, binding->library);
	int status = compile(call->args[0], (int)(intptr_t)call->args[1], call->args[2]);
	shadow_end_bypass(shadow, binding->library, began_us);
	return call_return(call, status);
}

/* The bytes of the getter's part; or NULL, with the real handle ready to answer. */
static const struct span *served_part(const struct binding *binding, struct call *call,
				      struct shadow *shadow)
{
	enum result_part part = binding->function->part;

	/* A null pointer is refused in every state, but that may be logged. */
	if (!shadow || (!call->args[1] && !shadow->library->frontend->calls_add_to_logs))
		return NULL;
	if (call->args[1] && shadow_holds(shadow, part))
		return &shadow->served.result.parts[part];
	/* To read a log changes nothing, and a handle that is not behind has its own. */
	if (!call->args[1] || part > PART_INFO_LOG || shadow->replay)
		handle_unknown_getter(binding, call, shadow);
	return NULL;
}

void *handle_get_size(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	const struct span *bytes = served_part(binding, call, shadow);
	if (!bytes)
		return binding->real;
	memcpy(call->args[1], &bytes->len, sizeof(bytes->len));
	return call_return(call, 0);
}

void *handle_get_bytes(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	const struct span *bytes = served_part(binding, call, shadow);

	/* The real handle has nothing there either, and knows whether that means writing a NUL. */
	if (!bytes || !bytes->len)
		return binding->real;
	memcpy(call->args[1], bytes->data, bytes->len);
	return call_return(call, 0);
}
