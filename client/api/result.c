#include "client/api/result.h"

#include "client/util/error.h"

#include <stdlib.h>
#include <string.h>

/* The formats that a compiler gives, by cubind_format. The others have no name here. */
static const struct {
	const char *name;
	enum result_part part;
} outputs[] = {
	[CUBIND_FORMAT_CUBIN] = { "cubin", PART_CUBIN },
	[CUBIND_FORMAT_PTX] = { "PTX", PART_PTX },
	[CUBIND_FORMAT_LTOIR] = { "LTO-IR", PART_LTOIR },
	[CUBIND_FORMAT_OPTIXIR] = { "OptiX IR", PART_OPTIXIR },
	[CUBIND_FORMAT_TILEIR] = { "Tile IR", PART_TILEIR },
};

void result_add_to_log(cubind_result *result, const char *format, ...)
{
	SCOPED(buf) log = { 0 };
	va_list args;

	buf_append_text(&log, result->log);
	if (log.len && log.data[log.len - 1] != '\n')
		buf_append_text(&log, "\n");
	va_start(args, format);
	buf_vprintf(&log, format, args);
	va_end(args);
	const char *copy = log.failed ? NULL : arena_copy(&result->served.arena, buf_span(&log));
	if (copy)
		result->log = copy;
}

cubind_status result_conclude(cubind_result **result, cubind_format emit, const char *what)
{
	static const cubind_format preferred[] = { CUBIND_FORMAT_LTOIR, CUBIND_FORMAT_OPTIXIR,
						   CUBIND_FORMAT_CUBIN, CUBIND_FORMAT_PTX,
						   CUBIND_FORMAT_TILEIR };
	cubind_result *done = *result;

	if (done->served.result.status != 0)
		return error_set(CUBIND_E_COMPILE, "%s failed with status %d%s%s", what,
				 done->served.result.status, *done->log ? ":\n" : "", done->log);
	for (size_t i = 0; emit == CUBIND_FORMAT_AUTO && i < COUNT_OF(preferred); i++)
		if (cubind_result_data(done, preferred[i], NULL))
			emit = preferred[i];
	done->format = emit;
	if (emit == CUBIND_FORMAT_AUTO || cubind_result_data(done, emit, NULL))
		return CUBIND_OK;

	error_set(CUBIND_E_INVALID, "%s for %s gives no %s with these options", what, done->arch,
		  outputs[emit].name);
	cubind_result_free(done);
	*result = NULL;
	return CUBIND_E_INVALID;
}

void cubind_result_free(cubind_result *result)
{
	if (!result)
		return;
	rpc_reply_deinit(&result->served);
	free(result->kernels);
	free(result);
}

cubind_format cubind_result_format(const cubind_result *result)
{
	return result ? result->format : CUBIND_FORMAT_AUTO;
}

static struct span output_of(const cubind_result *result, cubind_format format)
{
	if (format == CUBIND_FORMAT_FATBIN)
		return result->fatbin;
	if ((unsigned)format >= COUNT_OF(outputs) || !outputs[format].name)
		return span_of(NULL, 0);
	struct span part = result->served.result.parts[outputs[format].part];
	if (format == CUBIND_FORMAT_PTX)
		part.len = strnlen((const char *)part.data, part.len);
	return part;
}

const void *cubind_result_data(const cubind_result *result, cubind_format format, size_t *size)
{
	struct span output = { 0 };

	if (result && result->served.result.status == 0)
		output = output_of(result, format == CUBIND_FORMAT_AUTO ? result->format : format);
	if (size)
		*size = output.len;
	return output.len ? output.data : NULL;
}

const char *cubind_result_log(const cubind_result *result)
{
	return result ? result->log : "";
}

const char *cubind_result_lowered_name(const cubind_result *result, const char *expression)
{
	for (size_t i = 0; result && expression && i < result->name_count; i++)
		if (strcmp(result->expressions[i], expression) == 0)
			return result->lowered[i];
	return NULL;
}

const char *cubind_result_name_expression(const cubind_result *result, size_t index)
{
	return result && index < result->name_count ? result->expressions[index] : NULL;
}

const char *cubind_result_arch(const cubind_result *result)
{
	return result ? result->arch : "";
}

cubind_origin cubind_result_origin(const cubind_result *result)
{
	return (cubind_origin)(result ? result->served.origin : 0);
}

const char *cubind_origin_name(cubind_origin origin)
{
	static const char *const names[] = {
		[0] = "unknown",
		[CUBIND_ORIGIN_COMPILED] = "compiled",
		[CUBIND_ORIGIN_CACHE] = "cache",
		[CUBIND_ORIGIN_COALESCED] = "coalesced",
		[CUBIND_ORIGIN_IN_PROCESS] = "in-process",
		[CUBIND_ORIGIN_BUNDLE] = "bundle",
		[CUBIND_ORIGIN_REMOTE] = "remote",
	};

	return names[(unsigned)origin < COUNT_OF(names) ? origin : 0];
}

const char *cubind_result_bypass_reason(const cubind_result *result)
{
	return result ? result->bypass_reason : NULL;
}

double cubind_result_compile_seconds(const cubind_result *result)
{
	return result ? (double)result->served.result.micros / 1e6 : 0;
}
