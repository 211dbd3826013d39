#include "client/api/compile.h"

#include "client/util/error.h"
#include "client/api/args.h"
#include "client/api/std_headers.h"
#include "client/util/encoding.h"
#include "client/api/toolkits.h"
#include "compiler/options.h"
#include "proto/limits.h"

#include <stdio.h>
#include <string.h>

/* A public request with its text read and cleaned. */
struct unit {
	const cubind_request *given;
	const struct attempt *attempt;
	const struct toolkit *toolkit;
	struct request request;
	struct arena *arena;
};

cubind_status compile_check(cubind_request *request, const void *given, struct attempt *attempt)
{
	if (struct_adopt(request, sizeof(*request), given, "cubind_request"))
		return CUBIND_E_INVALID;
	if (!request->source && !request->name)
		return error_set(CUBIND_E_INVALID, "the request has neither a source nor a name");
	if (request->emit > CUBIND_FORMAT_FATBIN && request->emit != CUBIND_FORMAT_OPTIXIR &&
	    request->emit != CUBIND_FORMAT_TILEIR)
		return error_set(CUBIND_E_INVALID, "a compile cannot emit format %u",
				 request->emit);
	if (request->header_count && !request->headers)
		return error_set(CUBIND_E_INVALID, "headers is NULL, but its count is not 0");
	for (size_t i = 0; i < request->header_count; i++)
		if (!request->headers[i].name || !request->headers[i].text)
			return error_set(CUBIND_E_INVALID, "headers[%zu] lacks a name or a text",
					 i);
	if (args_check_flags(request->flags) ||
	    args_check_texts(request->options, request->option_count, "options") ||
	    args_check_texts(request->name_expressions, request->name_expression_count,
			     "name_expressions"))
		return CUBIND_E_INVALID;

	struct request options = { .kind = REQUEST_COMPILE,
				   .options = request->options,
				   .option_count = request->option_count };
	*attempt = (struct attempt){ .flags = request->flags };
	cubind_status status = args_read_archs(attempt, request->arch, &options);
	if (status == CUBIND_OK && attempt->arch_count > 1 && request->emit != CUBIND_FORMAT_AUTO &&
	    request->emit != CUBIND_FORMAT_FATBIN)
		return error_set(CUBIND_E_INVALID, "only a fatbin holds several archs");
	/* The parts of a fatbin are jobs of their own, each with the timeout. */
	attempt->timeout_ms = compile_is_fatbin(request, attempt) ? 0 : request->timeout_ms;
	return status;
}

static cubind_status clean(struct unit *unit, struct span *out, struct span text, const char *what)
{
	struct why why;

	if (text.len > 2 * LIMIT_SOURCE)
		return error_set(CUBIND_E_LIMIT, "%s is over the limit of %zu MiB", what,
				 LIMIT_SOURCE / MIB);
	return args_status(
		text_clean_source(out, (const char *)text.data, text.len, unit->arena, what, &why),
		&why);
}

static cubind_status unit_read(struct unit *unit)
{
	const cubind_request *given = unit->given;
	struct span source = span_of(given->source, given->source_len);
	struct request_item *headers =
		arena_array(unit->arena, given->header_count, sizeof(*headers));
	cubind_status status = headers ? CUBIND_OK : error_no_memory();

	if (status == CUBIND_OK && !given->source)
		status = args_read_file(&source, given->name, LIMIT_SOURCE, unit->arena);
	if (status == CUBIND_OK)
		status = clean(unit, &source, source, given->name ? given->name : "the source");
	for (size_t i = 0; headers && status == CUBIND_OK && i < given->header_count; i++) {
		const cubind_header *header = &given->headers[i];
		headers[i].name = header->name;
		status = clean(unit, &headers[i].data, span_of(header->text, header->text_len),
			       header->name);
	}
	unit->request = (struct request){ .kind = REQUEST_COMPILE,
					  .name = given->name,
					  .source = (const char *)source.data,
					  .options = given->options,
					  .option_count = given->option_count,
					  .names = given->name_expressions,
					  .name_count = given->name_expression_count,
					  .items = headers,
					  .item_count = given->header_count };
	return status;
}

static cubind_status unit_compile(struct unit *unit, const struct arch *arch,
				  cubind_result **result)
{
	struct request request = unit->request;
	const char *more[TOOLKIT_INCLUDES_MAX + 2];
	size_t count = 0;

	if (unit->given->emit == CUBIND_FORMAT_LTOIR && !option_find(&request, OPTION_LTO, NULL))
		more[count++] = "-dlto";
	for (size_t i = 0; i < unit->toolkit->include_count; i++)
		if (!(unit->given->flags & CUBIND_NO_DEFAULT_INCLUDES))
			more[count++] = unit->toolkit->include_options[i];
	if ((unit->given->flags & CUBIND_STD_HEADERS) && !(more[count++] = std_headers_option()))
		return error_set(CUBIND_E_TOOLKIT,
				 "the standard headers are not installed in lib/cubind/include");
	if (!args_add_options(&request, arch, more, count, unit->arena))
		return error_no_memory();
	return result_obtain(result, &request, unit->toolkit->builds, unit->attempt);
}

/*
 * The GPU's own arch is always tried first, as only a loaded NVRTC can say what it knows. The
 * refusal carries the list and is cached like any result, so later processes load no compiler.
 */
static cubind_status handle_refused_arch(struct unit *unit, cubind_result **result)
{
	const struct compiler_build *build = unit->toolkit->builds;
	const struct attempt *attempt = unit->attempt;
	const char *known = (*result)->served.result.archs;
	cubind_status status = CUBIND_OK;
	SCOPED(buf) list = { 0 };
	struct arch best;

	buf_printf(&list, "%s %d.%d knows these archs: sm_", build->compiler->title, build->major,
		   build->minor);
	for (const char *at = known; *at; at++)
		buf_printf(&list, *at == ' ' ? ",%csm_" : "%c", *at);
	if (!buf_text(&list)) {
		status = error_no_memory();
	} else if (!attempt->native) {
		result_add_to_log(*result, "%s\n", buf_text(&list));
		return CUBIND_OK;
	} else if (!arch_compatible(&best, attempt->archs[0].number, known) ||
		   (best.ptx_only && unit->given->emit == CUBIND_FORMAT_CUBIN)) {
		status = error_set(CUBIND_E_ARCH, "the GPU is %s, and %s",
				   arch_format(attempt->archs[0]).text, buf_text(&list));
	}
	cubind_result_free(*result);
	*result = NULL;
	return status == CUBIND_OK ? unit_compile(unit, &best, result) : status;
}

/* With no worker in between, NVRTC reads headers itself, and its log does not name the cause. */
static void explain_raw_headers(cubind_result *result)
{
	if (result->bypass_reason && strstr(result->log, "(1): error: unrecognized token"))
		result_add_to_log(
			result, "A header may have a byte-order mark (BOM) or be UTF-16. Those are "
				"converted only through the daemon; save it as plain UTF-8.\n");
}

static cubind_status compile_one(struct unit *unit, cubind_result **result)
{
	const struct arch *arch = unit->attempt->arch_count ? unit->attempt->archs : NULL;
	cubind_status status = unit_compile(unit, arch, result);
	char what[256] = "the compile";

	if (status == CUBIND_OK && (*result)->served.result.archs &&
	    strstr((*result)->log, "-arch"))
		status = handle_refused_arch(unit, result);
	if (status != CUBIND_OK)
		return status;
	explain_raw_headers(*result);
	std_headers_advise(*result, unit->given->flags, unit->toolkit->builds->major);
	if ((*result)->served.result.status && unit->given->name)
		snprintf(what, sizeof(what), "compiling %s", unit->given->name);
	return result_conclude(result, (cubind_format)unit->given->emit, what);
}

bool compile_is_fatbin(const cubind_request *request, const struct attempt *attempt)
{
	return request->emit == CUBIND_FORMAT_FATBIN || attempt->arch_count > 1;
}

cubind_status compile_run(const cubind_request *request, const struct attempt *attempt,
			  cubind_result **result)
{
	SCOPED(arena) arena = { 0 };
	struct unit unit = { .given = request, .attempt = attempt, .arena = &arena };
	cubind_status status = toolkits_get(request->toolkit, &unit.toolkit);

	if (status == CUBIND_OK)
		status = unit_read(&unit);
	if (status != CUBIND_OK)
		return status;
	if (!compile_is_fatbin(request, attempt))
		return compile_one(&unit, result);

	/* The file is read once for all archs: it may be a pipe. */
	cubind_request loaded = *request;
	loaded.source = unit.request.source;
	loaded.source_len = 0;
	return fatbin_compile(&loaded, attempt, unit.toolkit, result);
}
