/* What a result tells beside its code: its entry, names, headers and kernels. */
#include "client/api/result.h"
#include "client/gpu/image.h"
#include "client/util/error.h"
#include "compiler/options.h"

#include <stdlib.h>

struct kernel_list {
	size_t count;
	cubind_kernel_info at[];
};

static void list_headers(cubind_result *result)
{
	struct rpc_reply *served = &result->served;
	char real[PATH_MAX];
	struct trace trace;

	served->arena.failed |= trace_decode(&trace, served->trace) < 0;
	result->headers = arena_array(&served->arena, trace.count + 1, sizeof(char *));
	/* By the first step that met each file, which may only have looked at it. */
	bool *listed = arena_array(&served->arena, trace.count + 1, sizeof(*listed));
	for (size_t i = 0; !served->arena.failed && i < trace.count; i++) {
		const struct trace_step *step = &trace.steps[i];
		if (step->kind != PATH_FILE || listed[step->same_as] ||
		    paths_to_real(&served->paths, step->path, real) < 0)
			continue;
		listed[step->same_as] = true;
		result->headers[result->header_count++] = arena_text(&served->arena, real);
	}
	trace_deinit(&trace);
}

cubind_status result_describe(cubind_result *result, const struct request *request)
{
	const struct result *answer = &result->served.result;
	struct arena *arena = &result->served.arena;
	struct option_use arch;

	result->log = (const char *)answer->parts[PART_LOG].data;
	if (answer->parts[PART_INFO_LOG].data[0])
		result_add_to_log(result, "%s", (const char *)answer->parts[PART_INFO_LOG].data);
	result->arch = "";
	if (option_find(request, OPTION_ARCH, &arch) && arch.value)
		result->arch = arena_copy(arena, span_of(arch.value, arch.value_len));
	if (result->served.entry.len == 2 * DIGEST_SIZE) {
		char id[2 * DIGEST_SIZE + 1];
		hex_encode(id, result->served.entry.data + DIGEST_SIZE, DIGEST_SIZE);
		result->id = arena_text(arena, id);
	}
	if (result->served.origin != ORIGIN_IN_PROCESS)
		list_headers(result);

	result->name_count = request->name_count;
	result->expressions = arena_array(arena, request->name_count, sizeof(char *));
	result->lowered = arena_array(arena, request->name_count, sizeof(char *));
	for (size_t i = 0; !arena->failed && i < request->name_count; i++)
		result->expressions[i] = arena_text(arena, request->names[i]);
	if (!arena->failed)
		result_lowered_names(answer, result->lowered, result->name_count);
	return arena->failed ? error_no_memory() : CUBIND_OK;
}

const char *cubind_result_id(const cubind_result *result)
{
	return result ? result->id : NULL;
}

int cubind_result_header_count(const cubind_result *result)
{
	return result && result->headers ? (int)result->header_count : -1;
}

const char *cubind_result_header(const cubind_result *result, size_t index)
{
	return result && result->headers && index < result->header_count ? result->headers[index]
									 : NULL;
}

static struct kernel_list *read_kernels(struct span cubin)
{
	SCOPED(buf) found = { 0 };
	struct why ignored;
	int r = image_cubin_usage(cubin, &found, &ignored);
	const struct kernel_usage *usage = (const struct kernel_usage *)found.data;
	size_t count = found.len / sizeof(*usage);
	struct kernel_list *list = r < 0 ? NULL : malloc(sizeof(*list) + count * sizeof(*list->at));

	if (list)
		list->count = count;
	for (size_t i = 0; list && i < count; i++)
		list->at[i] = (cubind_kernel_info){ usage[i].symbol, usage[i].registers,
						    usage[i].stack_bytes, usage[i].shared_bytes };
	return list;
}

const cubind_kernel_info *cubind_result_kernel(const cubind_result *result, size_t index)
{
	struct span cubin;

	cubin.data = cubind_result_data(result, CUBIND_FORMAT_CUBIN, &cubin.len);
	if (!cubin.data)
		return NULL;
	if (!result->kernels) {
		struct kernel_list *read = read_kernels(cubin), *none = NULL;
		if (!atomic_compare_exchange_strong(&((cubind_result *)result)->kernels, &none,
						    read))
			free(read);
	}
	const struct kernel_list *list = result->kernels;
	return list && index < list->count ? &list->at[index] : NULL;
}
