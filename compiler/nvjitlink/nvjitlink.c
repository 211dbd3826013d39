#include "compiler/run.h"

#include <errno.h>

/* The value of nvJitLinkResult for threads that could not be started. */
#define THREADPOOL_ERROR 7

/* In the order of the descriptor's `functions`. */
struct nvjitlink_api {
	int (*create)(void **link, uint32_t count, const char *const *options);
	int (*add)(void *link, int type, const void *data, size_t size, const char *name);
	int (*complete)(void *link);
} __attribute__((may_alias));

static const struct option_rule options[] = {
	{ "-arch", FORM_EQUALS, OPTION_ARCH },	    { "-lto", FORM_FLAG, OPTION_LTO },
	{ "-g", FORM_FLAG, OPTION_DEBUG_INFO },	    { "-lineinfo", FORM_FLAG, OPTION_DEBUG_INFO },
	{ "-time", FORM_FLAG, OPTION_UNCACHEABLE }, { NULL, FORM_FLAG, OPTION_OTHER },
};

static int link_inputs(struct run *run)
{
	const struct nvjitlink_api *api = (const struct nvjitlink_api *)run->loaded->functions;
	const struct request *request = run->request;

	run_without_own_cache(run);
	run->status = api->create(&run->handle, (uint32_t)run->option_count, run->options);
	uint32_t steps = run->status == 0;
	for (size_t i = 0; run->status == 0 && i < request->item_count; i++) {
		/* It wants an input aligned, and reads PTX past the size given, up to a NUL. */
		const struct request_item *input = &request->items[i];
		const char *copy = arena_copy(&run->arena, input->data);
		if (!copy)
			return -ENOMEM;
		run->status =
			api->add(run->handle, (int)input->type, copy, input->data.len, input->name);
		steps += run->status == 0;
	}
	if (run->status == 0 && request->kind == REQUEST_LINK) {
		run->status = api->complete(run->handle);
		steps += run->status == 0;
	}
	field_put_number(run->out, RESULT_TAG_STEPS, steps);
	/* The logs come first: asking for an output that it lacks adds to them. */
	bool linked = run->status == 0 && request->kind == REQUEST_LINK;
	return run_put_parts(run, linked ? PART_COUNT - 1 : PART_INFO_LOG);
}

static enum failure classify(int status)
{
	return status == THREADPOOL_ERROR ? FAILURE_UNCACHEABLE : 0;
}

const struct compiler nvjitlink_compiler = {
	.name = "nvjitlink",
	.title = "nvJitLink",
	.kinds = 1 << REQUEST_LINK | 1 << REQUEST_LINK_STEP,
	.library = "libnvJitLink",
	.options = options,
	.version = "nvJitLinkVersion",
	.destroy = "nvJitLinkDestroy",
	.getters = { [PART_LOG] = "nvJitLinkGetErrorLog",
		     [PART_INFO_LOG] = "nvJitLinkGetInfoLog",
		     [PART_CUBIN] = "nvJitLinkGetLinkedCubin",
		     [PART_PTX] = "nvJitLinkGetLinkedPtx",
		     [PART_LTOIR] = "nvJitLinkGetLinkedLTOIR" },
	.functions = { "nvJitLinkCreate", "nvJitLinkAddData", "nvJitLinkComplete" },
	.required = 3,
	.old_suffix = "_12_0", /* before 12.3 */
	.run = link_inputs,
	.classify = classify,
	.crash_hint = "on damaged input",
};
