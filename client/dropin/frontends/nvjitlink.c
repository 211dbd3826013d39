/*
 * nvJitLink does part of its work as each input is added, and says at once what it makes of it.
 * A cubin or LTO-IR costs it next to nothing then, and is added for real. PTX is compiled there
 * and then, so the status comes from the cache, by a step: a link that stops after that input.
 */
#include "client/dropin/shadow.h"
#include "compiler/release.h"
#include "proto/limits.h"

#include <string.h>
#include <sys/stat.h>

/*
 * Each step repeats those before it. Past these bounds the remaining inputs are added for real,
 * and only the end of the link comes from the cache.
 */
#define STEP_BYTES_MAX (512 * MIB)
#define STEP_FREE_US 3000000
#define STEP_COST_FACTOR 3

typedef int add_function(void *link, int type, const void *data, size_t size, const char *name);
typedef int size_getter(void *link, size_t *size);

struct nvjitlink_state {
	size_t added; /* inputs that the real handle has */
	bool closed; /* the cache has answered a failure, or the end of the link */
	bool counted;
	bool stepping_ended;
	uint64_t missed_us; /* the time of the steps that were not hits */
	size_t sent; /* the bytes of all steps */
};

static struct nvjitlink_state *state_of(struct shadow *shadow)
{
	return shadow->state;
}

static add_function *real_add_data(const struct shadow *shadow)
{
	void *found = elf_function(shadow->library->image, "nvJitLinkAddData");

	return found ? found : elf_function(shadow->library->image, "__nvJitLinkAddData_12_0");
}

/* Its work is spread over several calls, so the run's log has no time for it. */
static void count_once(struct shadow *shadow)
{
	if (!state_of(shadow)->counted)
		shadow_end_bypass(shadow, shadow->library,
				  shadow_begin_bypass(shadow, shadow->library));
	state_of(shadow)->counted = true;
}

static int add_pending(struct shadow *shadow)
{
	int status = 0;

	while (state_of(shadow)->added < shadow->request.item_count) {
		const struct request_item *input =
			&shadow->request.items[state_of(shadow)->added++];
		status = real_add_data(shadow)(shadow->handle, (int)input->type, input->data.data,
					       input->data.len, input->name);
	}
	return status;
}

static void replay_link(struct shadow *shadow)
{
	int (*complete)(void *) = shadow->skipped;

	count_once(shadow);
	add_pending(shadow);
	if (complete)
		complete(shadow->handle);

	size_getter *const *refused = (size_getter *const *)shadow->refused.data;
	for (size_t i = 0, size; i < shadow->refused.len / sizeof(*refused); i++)
		refused[i](shadow->handle, &size);
}

static void *nvjitlink_create(const struct binding *binding, struct call *call,
			      struct shadow *shadow)
{
	int (*create)(void **, uint32_t, const char *const *) = binding->real;
	void **handle = call->args[0];
	int status = create(handle, (uint32_t)call_int(call, 1), call->args[2]);

	shadow = status == 0 ? shadow_new(*handle, binding->library, REQUEST_LINK_STEP) : NULL;
	if (shadow && shadow_set_options(shadow, call) && !real_add_data(shadow))
		shadow_step_aside(shadow, BYPASS_TOOLKIT, "the library has no nvJitLinkAddData");
	return call_return(call, status);
}

/* Whether the cache may still take part in this link. */
static bool is_open(struct shadow *shadow)
{
	if (shadow && (state_of(shadow)->closed || shadow->bypass))
		shadow_step_aside(shadow, BYPASS_API, "the link went on after its end");
	return shadow && !shadow->bypass;
}

static bool record_input(struct shadow *shadow, int type, struct span data, const char *name)
{
	bool known = (type >= INPUT_CUBIN && type <= INPUT_ARCHIVE) || type == INPUT_ANY;

	return shadow_add_input(shadow, (uint32_t)type, known ? data : span_of(NULL, 0), name);
}

static bool is_cheap(const struct request_item *input)
{
	return input->type == INPUT_CUBIN || input->type == INPUT_LTOIR ||
	       (input->type == INPUT_ANY && input->data.len > strlen(LTOIR_MAGIC) &&
		memcmp(input->data.data, LTOIR_MAGIC, strlen(LTOIR_MAGIC)) == 0);
}

/* The cache must agree that the first `steps` calls succeed, as the program was told they did. */
static bool look_up(struct shadow *shadow, enum request_kind kind, size_t steps)
{
	shadow->request.kind = kind;
	if (!shadow_ask(shadow))
		return false;
	if (shadow->served.result.steps < steps) {
		shadow_step_aside(shadow, BYPASS_API, "an input fared otherwise in the cache");
		return false;
	}
	shadow->replay = replay_link;
	state_of(shadow)->closed = kind == REQUEST_LINK || shadow->served.result.status != 0;
	return true;
}

static void charge_step(struct shadow *shadow)
{
	uint64_t took_us = shadow->served.result.micros;
	bool missed = shadow->served.origin == ORIGIN_COMPILED ||
		      shadow->served.origin == ORIGIN_COALESCED;

	for (size_t i = 0; i < shadow->request.item_count; i++)
		state_of(shadow)->sent += shadow->request.items[i].data.len;
	state_of(shadow)->missed_us += missed ? took_us : 0;
	state_of(shadow)->stepping_ended =
		state_of(shadow)->sent > STEP_BYTES_MAX ||
		(missed && state_of(shadow)->missed_us > STEP_FREE_US &&
		 state_of(shadow)->missed_us > STEP_COST_FACTOR * took_us);
}

/* Adding PTX for real is a compile in this process, although the link may yet be a hit. */
static void leave_steps(struct shadow *shadow)
{
	shadow->bypass = BYPASS_LIMIT;
	shadow->reason = "it has too many inputs to ask the cache about each";
	count_once(shadow);
	shadow->bypass = BYPASS_NONE;
	shadow->replay = NULL;
	shadow->held = 0;
}

/* Gives the status of the input that was recorded last. */
static int add_recorded(struct shadow *shadow)
{
	size_t count = shadow->request.item_count;
	bool cheap = !shadow->replay && is_cheap(&shadow->request.items[count - 1]);

	if (!cheap && state_of(shadow)->stepping_ended) {
		leave_steps(shadow);
	} else if (!cheap) {
		/* If the cache cannot answer, the status is to come from add_pending below. */
		shadow->replay = NULL;
		if (look_up(shadow, REQUEST_LINK_STEP, count)) {
			charge_step(shadow);
			return shadow->served.result.status;
		}
		count_once(shadow);
	}
	int status = add_pending(shadow);
	if (status != 0)
		shadow_step_aside(shadow, BYPASS_API, "the link went on after a failure");
	return status;
}

static void *nvjitlink_add_data(const struct binding *binding, struct call *call,
				struct shadow *shadow)
{
	struct span data = span_of(call->args[2], (size_t)call->args[3]);

	if (!is_open(shadow) || !record_input(shadow, call_int(call, 1), data, call->args[4]))
		return binding->real;
	return call_return(call, add_recorded(shadow));
}

static void *nvjitlink_add_file(const struct binding *binding, struct call *call,
				struct shadow *shadow)
{
	const char *path = call->args[2];
	SCOPED(buf) contents = { 0 };
	struct stat st;

	if (!is_open(shadow))
		return binding->real;
	/* Opening a FIFO or a device here could take data that the linker is to read. */
	if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
	    buf_read_file(&contents, path, LIMIT_REQUEST) < 0)
		shadow_step_aside(shadow, BYPASS_FILE, "an input is not a file that can be read");
	bool recorded = !shadow->bypass &&
			record_input(shadow, call_int(call, 1), buf_span(&contents), path);
	return recorded ? call_return(call, add_recorded(shadow)) : binding->real;
}

static void *nvjitlink_complete(const struct binding *binding, struct call *call,
				struct shadow *shadow)
{
	if (is_open(shadow) && look_up(shadow, REQUEST_LINK, shadow->request.item_count + 1)) {
		shadow->skipped = binding->real;
		return call_return(call, shadow->served.result.status);
	}
	if (shadow)
		count_once(shadow);
	else if (call->args[0])
		shadow_end_bypass(NULL, binding->library,
				  shadow_begin_bypass(NULL, binding->library));
	return binding->real;
}

/* The status for a size getter, if the cached link has no such output; or 0. */
static int refuse_size(const struct binding *binding, struct shadow *shadow)
{
	enum result_part part = binding->function->part;
	const struct result *result = &shadow->served.result;
	int status = 0;

	if (shadow->request.kind != REQUEST_LINK || part < PART_CUBIN)
		return 0;
	pthread_mutex_lock(&shadow->catching_up);
	if (shadow->replay && result->status == 0 && result->part_status[part] > 0) {
		buf_append(&shadow->refused, &binding->real, sizeof(binding->real));
		status = shadow->refused.failed ? 0 : result->part_status[part];
	}
	/* Asking in vain for anything but the cubin may add to a log. */
	if (status && part != PART_CUBIN)
		shadow->held &= ~LOG_PARTS;
	pthread_mutex_unlock(&shadow->catching_up);
	return status;
}

static void *get_size(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int refusal = shadow && call->args[1] ? refuse_size(binding, shadow) : 0;

	return refusal ? call_return(call, refusal) : handle_get_size(binding, call, shadow);
}

static const struct function functions[] = {
	{ "nvJitLinkCreate", nvjitlink_create, HANDLE_NONE, 0 },
	{ "nvJitLinkAddData", nvjitlink_add_data, HANDLE_FIRST, 0 },
	{ "nvJitLinkAddFile", nvjitlink_add_file, HANDLE_FIRST, 0 },
	{ "nvJitLinkComplete", nvjitlink_complete, HANDLE_FIRST, 0 },
	{ "nvJitLinkDestroy", handle_destroy, HANDLE_POINTED_TO, 0 },
	GETTERS("nvJitLinkGetErrorLog", PART_LOG, get_size),
	GETTERS("nvJitLinkGetInfoLog", PART_INFO_LOG, get_size),
	GETTERS("nvJitLinkGetLinkedCubin", PART_CUBIN, get_size),
	GETTERS("nvJitLinkGetLinkedPtx", PART_PTX, get_size),
	GETTERS("nvJitLinkGetLinkedLTOIR", PART_LTOIR, get_size),
	{ 0 },
};

static const char *const left_alone[] = { "nvJitLinkVersion", NULL };

extern const struct compiler nvjitlink_compiler;

const struct frontend nvjitlink_frontend = {
	.compiler = &nvjitlink_compiler,
	.prefix = "nvJitLink",
	.functions = functions,
	.left_alone = left_alone,
	.oldest_major = 12,
	.internal_error = 6,
	.calls_add_to_logs = true,
	.state_size = sizeof(struct nvjitlink_state),
};
