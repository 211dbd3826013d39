#include "client/api/compile.h"

#include "client/util/error.h"
#include "client/util/sniff.h"
#include "client/api/args.h"
#include "client/util/encoding.h"
#include "client/api/toolkits.h"
#include "compiler/options.h"
#include "compiler/release.h"
#include "proto/limits.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static cubind_status check_input(const cubind_input *input, size_t index)
{
	if (input->format > CUBIND_FORMAT_ARCHIVE || input->reserved)
		return error_set(CUBIND_E_INVALID, "inputs[%zu] has an unknown format", index);
	if (input->data ? input->result != NULL : !input->result && !input->name)
		return error_set(CUBIND_E_INVALID,
				 "inputs[%zu] needs one of data, a result and a file's name",
				 index);
	if (input->result && !cubind_result_data(input->result, (cubind_format)input->format, NULL))
		return error_set(CUBIND_E_INVALID, "the result in inputs[%zu] has no such output",
				 index);
	if (input->size > LIMIT_REQUEST)
		return error_set(CUBIND_E_LIMIT, "inputs[%zu] is over the limit of %zu MiB", index,
				 LIMIT_REQUEST / MIB);
	return CUBIND_OK;
}

cubind_status link_check(cubind_link_request *request, const void *given, struct attempt *attempt)
{
	cubind_status status = CUBIND_OK;

	if (struct_adopt(request, sizeof(*request), given, "cubind_link_request"))
		return CUBIND_E_INVALID;
	if (!request->inputs || request->input_count == 0)
		return error_set(CUBIND_E_INVALID, "a link needs at least one input");
	if (request->input_count > LIMIT_INPUTS)
		return error_set(CUBIND_E_LIMIT, "%zu link inputs are over the limit of %d",
				 request->input_count, LIMIT_INPUTS);
	if (request->emit > CUBIND_FORMAT_PTX)
		return error_set(CUBIND_E_INVALID, "a link can emit only a cubin or PTX");
	if (args_check_flags(request->flags) ||
	    args_check_texts(request->options, request->option_count, "options"))
		return CUBIND_E_INVALID;
	for (size_t i = 0; status == CUBIND_OK && i < request->input_count; i++)
		status = check_input(&request->inputs[i], i);

	struct request options = { .kind = REQUEST_LINK,
				   .options = request->options,
				   .option_count = request->option_count };
	*attempt = (struct attempt){ .flags = request->flags, .timeout_ms = request->timeout_ms };
	if (status == CUBIND_OK)
		status = args_read_archs(attempt, request->arch, &options);
	if (status == CUBIND_OK && attempt->arch_count > 1)
		return error_set(CUBIND_E_INVALID, "a link is for one arch");
	return status;
}

static cubind_status fetch_input(struct span *data, const cubind_input *input,
				 const struct toolkit *toolkit, struct arena *arena)
{
	const char *path = input->name;
	char found[PATH_MAX];

	if (input->result) {
		data->data =
			cubind_result_data(input->result, (cubind_format)input->format, &data->len);
		return CUBIND_OK;
	}
	if (input->data) {
		*data = input->size ? span_of(input->data, input->size) : span_of_text(input->data);
		return CUBIND_OK;
	}
	if (text_starts_with(path, "lib") && !strpbrk(path, "/*?[{") && access(path, F_OK) < 0 &&
	    toolkit_find_library(toolkit, path, found))
		path = found;
	return args_read_file(data, path, LIMIT_REQUEST, arena);
}

static cubind_status read_input(struct request_item *item, const cubind_input *input, size_t index,
				const struct toolkit *toolkit, struct arena *arena)
{
	char label[32];
	struct why why;

	snprintf(label, sizeof(label), "input %zu", index + 1);
	item->name = input->name ? input->name : arena_text(arena, label);
	if (!item->name)
		return error_no_memory();
	cubind_status status = fetch_input(&item->data, input, toolkit, arena);
	if (status != CUBIND_OK)
		return status;
	if (item->data.len == 0)
		return error_set(CUBIND_E_INVALID, "%s is empty", item->name);

	/* cubind_format and nvJitLinkInputType number these kinds alike. */
	item->type = input->format ? input->format : sniff_format(item->data);
	if (item->type != INPUT_PTX)
		return CUBIND_OK;
	int r = text_clean_ptx(&item->data, item->data, arena, item->name, &why);
	if (r < 0 && !input->format)
		why_set(&why, r,
			"%s (it is no cubin, LTO-IR, fatbin, object or archive, so it is read as "
			"PTX)",
			why.text);
	/* With its NUL, as NVRTC gives it, so that it has one key however it came. */
	item->data.len++;
	return args_status(r, &why);
}

static void explain_failure(cubind_result *result, const struct request *request,
			    const struct toolkit *toolkit)
{
	const struct result *answer = &result->served.result;
	/* Before 12.3, nvJitLink does not tell its minor version. */
	int linker = answer->release >= RELEASE(12, 3)
			     ? answer->release
			     : RELEASE(toolkit->builds->major, toolkit->builds->minor);

	if (answer->steps == 0) {
		result_add_to_log(result, "nvJitLink %d.%d refused the arch %s or another option\n",
				  linker / 100, linker % 100, result->arch);
		return;
	}
	if (answer->steps <= request->item_count)
		result_add_to_log(result, "nvJitLink refused %s\n",
				  request->items[answer->steps - 1].name);
	/* For a newer input, nvJitLink says only that it "may need a newer version". */
	for (size_t i = 0; i < request->item_count; i++) {
		int maker = release_of_code(request->items[i].data);
		if (maker > linker)
			result_add_to_log(result,
					  "%s was made by CUDA %d.%d, and nvJitLink %d.%d links "
					  "nothing from a later release than its own\n",
					  request->items[i].name, maker / 100, maker % 100,
					  linker / 100, linker % 100);
	}
}

/* nvJitLink cannot list its archs; but its NVRTC, given the same GPU, finds the best one. */
static bool find_older_arch(struct arch *older, const cubind_link_request *given,
			    const struct attempt *attempt)
{
	cubind_request probe = { .source = "", .toolkit = given->toolkit };
	cubind_result *result = NULL;
	bool found = compile_run(&probe, attempt, &result) == CUBIND_OK &&
		     arch_parse(older, span_of_text(result->arch)) && !older->ptx_only &&
		     older->number != attempt->gpu;

	cubind_result_free(result);
	return found;
}

static cubind_status link_for(const struct arch *arch, struct request request,
			      const struct toolkit *toolkit, const struct attempt *attempt,
			      struct arena *arena, cubind_result **result)
{
	if (!args_add_options(&request, arch, NULL, 0, arena))
		return error_no_memory();
	return result_obtain(result, &request, toolkit_build(toolkit, REQUEST_LINK), attempt);
}

cubind_status link_run(const cubind_link_request *given, const struct attempt *attempt,
		       cubind_result **result)
{
	SCOPED(arena) arena = { 0 };
	struct request_item *items = arena_array(&arena, given->input_count, sizeof(*items));
	struct request request = { .kind = REQUEST_LINK,
				   .options = given->options,
				   .option_count = given->option_count,
				   .items = items,
				   .item_count = given->input_count };
	const struct toolkit *toolkit;
	bool lto = given->emit == CUBIND_FORMAT_PTX;

	if (!items)
		return error_no_memory();
	cubind_status status = toolkits_get(given->toolkit, &toolkit);
	if (status == CUBIND_OK && !toolkit_build(toolkit, REQUEST_LINK))
		status = error_set(CUBIND_E_TOOLKIT, "no %s.so.%d was installed with %s",
				   compiler_for(REQUEST_LINK)->library, toolkit->builds->major,
				   toolkit->builds->library);
	for (size_t i = 0, total = 0; status == CUBIND_OK && i < given->input_count; i++) {
		status = read_input(&items[i], &given->inputs[i], i, toolkit, &arena);
		lto |= items[i].type == INPUT_LTOIR;
		total += items[i].data.len;
		if (status == CUBIND_OK && total > LIMIT_REQUEST)
			status = error_set(CUBIND_E_LIMIT,
					   "the inputs are over the limit of %zu MiB",
					   LIMIT_REQUEST / MIB);
	}
	if (status != CUBIND_OK)
		return status;

	const char *more[2];
	size_t count = 0;
	if (lto && !option_find(&request, OPTION_LTO, NULL))
		more[count++] = "-lto";
	if (given->emit == CUBIND_FORMAT_PTX)
		more[count++] = "-ptx";
	if (!args_add_options(&request, NULL, more, count, &arena))
		return error_no_memory();

	/* nvJitLink 12.8 takes sm_103 and sm_121, which that release does not support. */
	const struct arch *arch = attempt->arch_count ? attempt->archs : NULL;
	int gpu = attempt->native ? attempt->gpu : 0;
	struct arch older;
	if (gpu > 100 && gpu % 10 && find_older_arch(&older, given, attempt))
		arch = &older;
	status = link_for(arch, request, toolkit, attempt, &arena, result);
	if (status == CUBIND_OK && gpu && arch != &older && (*result)->served.result.steps == 0 &&
	    find_older_arch(&older, given, attempt)) {
		cubind_result_free(*result);
		*result = NULL;
		status = link_for(&older, request, toolkit, attempt, &arena, result);
	}
	if (status != CUBIND_OK)
		return status;

	const struct result *answer = &(*result)->served.result;
	if (answer->status)
		explain_failure(*result, &request, toolkit);

	cubind_format emit = (cubind_format)given->emit;
	if (emit == CUBIND_FORMAT_AUTO && answer->parts[PART_CUBIN].len)
		emit = CUBIND_FORMAT_CUBIN;
	return result_conclude(result, emit, "the link");
}
