/* Loads code into the driver. */
#include "client/api/module.h"

#include "client/util/error.h"
#include "client/util/sniff.h"
#include "client/api/args.h"
#include "client/gpu/device.h"
#include "client/gpu/driver.h"
#include "client/api/result.h"
#include "client/util/encoding.h"
#include "proto/limits.h"

#include <stdlib.h>
#include <string.h>

#define JIT_LOG_SIZE ((size_t)32 * 1024)
#define LOAD_FLAGS (CUBIND_LOAD_VERBOSE | CUBIND_LOAD_DEBUG | CUBIND_LOAD_LINE_INFO)

/* The driver compiles PTX again for each kind of device, so this lives as long as the module. */
struct jit {
	int options[7];
	void *values[7];
	unsigned count;
	char info[JIT_LOG_SIZE + 1];
	char errors[JIT_LOG_SIZE + 1];
};

static cubind_status adopt_request(cubind_load_request *request, const void *given)
{
	const cubind_input *input = &request->input;

	if (struct_adopt(request, sizeof(*request), given, "cubind_load_request"))
		return CUBIND_E_INVALID;
	if (request->flags & ~(uint64_t)LOAD_FLAGS)
		return error_set(CUBIND_E_INVALID,
				 "cubind " CUBIND_VERSION " has no load flag %#llx",
				 (unsigned long long)(request->flags & ~(uint64_t)LOAD_FLAGS));
	if (input->format > CUBIND_FORMAT_TILEIR || input->reserved)
		return error_set(CUBIND_E_INVALID, "the input has an unknown format");
	if (input->data ? input->result != NULL : !input->result && !input->name)
		return error_set(CUBIND_E_INVALID,
				 "the input needs one of data, a result and a file's name");
	if (input->size > LIMIT_RESULT)
		return error_set(CUBIND_E_LIMIT, "the input is over the limit of %zu MiB",
				 LIMIT_RESULT / MIB);
	return CUBIND_OK;
}

/* The code is copied before it is checked, so that the driver sees the bytes that we saw. */
static cubind_status fetch_code(cubind_module *module, const cubind_input *input)
{
	struct span code = span_of(input->data, input->size);

	if (!input->data && !input->result)
		return args_read_file(&module->code, input->name, LIMIT_RESULT, &module->arena);
	if (input->result)
		code.data =
			cubind_result_data(input->result, (cubind_format)input->format, &code.len);
	else if (!input->size)
		code = span_of_text(input->data);
	if (!code.data)
		return error_set(CUBIND_E_INVALID, "the result has no such output to load");
	if (input->data && !input->size && sniff_format(code) != CUBIND_FORMAT_PTX)
		return error_set(CUBIND_E_INVALID, "%s is not PTX, so its size must be given",
				 module->name);
	module->code = span_of(arena_copy(&module->arena, code), code.len);
	return module->code.data ? CUBIND_OK : error_no_memory();
}

static cubind_status read_ptx(cubind_module *module)
{
	struct why why;
	int r = text_clean_ptx(&module->code, module->code, &module->arena, module->name, &why);

	if (r < 0) {
		why_set(&why, r, "%s (it is no cubin or fatbin, so it is read as PTX)", why.text);
		return args_status(r, &why);
	}
	/* The driver goes by the first bytes, and would take these for a binary of unknown size. */
	if (sniff_format(module->code) != CUBIND_FORMAT_PTX ||
	    !strstr((const char *)module->code.data, ".version"))
		return error_set(CUBIND_E_INVALID,
				 "%s is no cubin or fatbin, and has no .version as PTX has",
				 module->name);
	image_read_ptx(&module->image, module->code);
	return CUBIND_OK;
}

static cubind_status read_code(cubind_module *module, cubind_format format)
{
	static const char *const refusals[] = {
		[CUBIND_FORMAT_LTOIR] = "is LTO-IR, which must be linked before it is loaded",
		[CUBIND_FORMAT_OBJECT] =
			"is a host object, which must be linked before it is loaded",
		[CUBIND_FORMAT_ARCHIVE] = "is an archive, which must be linked before it is loaded",
		[CUBIND_FORMAT_OPTIXIR] = "is OptiX IR, which only OptiX loads",
		[CUBIND_FORMAT_TILEIR] = "is Tile IR; give its bytes to the driver yourself",
	};
	struct why why;
	int r;

	if (module->code.len == 0)
		return error_set(CUBIND_E_INVALID, "%s is empty", module->name);
	if (format == CUBIND_FORMAT_PTX)
		return read_ptx(module);
	if (format == CUBIND_FORMAT_CUBIN)
		r = image_read_cubin(&module->image, module->code, &why);
	else if (format == CUBIND_FORMAT_FATBIN)
		r = image_read_fatbin(&module->image, module->code, &why);
	else
		r = why_set(&why, -1, "%s", refusals[format]);

	/* The driver would load it without a word, and then find nothing in it that works. */
	if (r == 0 && module->image.relocatable)
		r = why_set(&why, -1,
			    "was compiled with -rdc, and must be linked before it is loaded");
	return r < 0 ? error_set(CUBIND_E_INVALID, "%s %s", module->name, why.text) : CUBIND_OK;
}

static void jit_add(struct jit *jit, enum jit_option option, uintptr_t value)
{
	jit->options[jit->count] = (int)option;
	memcpy(&jit->values[jit->count++], &value, sizeof(value));
}

static struct jit *jit_new(struct arena *arena, uint64_t flags)
{
	struct jit *jit = arena_array(arena, 1, sizeof(*jit));

	if (!jit)
		return NULL;
	jit_add(jit, JIT_INFO_LOG, (uintptr_t)jit->info);
	jit_add(jit, JIT_INFO_LOG_SIZE, JIT_LOG_SIZE);
	jit_add(jit, JIT_ERROR_LOG, (uintptr_t)jit->errors);
	jit_add(jit, JIT_ERROR_LOG_SIZE, JIT_LOG_SIZE);
	if (flags & CUBIND_LOAD_VERBOSE)
		jit_add(jit, JIT_VERBOSE, 1);
	if (flags & CUBIND_LOAD_DEBUG)
		jit_add(jit, JIT_DEBUG_INFO, 1);
	if (flags & CUBIND_LOAD_LINE_INFO)
		jit_add(jit, JIT_LINE_INFO, 1);
	return jit;
}

static cubind_status explain_refusal(cubind_module *module, int result)
{
	const char *archs = buf_text(&module->image.archs);
	int gpu = 0, version = 0;

	device_current_arch(&gpu);
	driver.version(&version);
	cubind_status status = driver_error(
		result, "the driver of CUDA %d.%d cannot load %s%s%s on a GPU that is sm_%d",
		version / 1000, version % 1000 / 10, module->name,
		archs && *archs ? " with code for " : "", archs ? archs : "", gpu);
	if (result == DRIVER_UNSUPPORTED_PTX_VERSION)
		error_set(status, "%s; make a cubin of it, or update the driver",
			  cubind_last_error());
	if (*module->log)
		error_set(status, "%s\n%s", cubind_last_error(), module->log);
	return status;
}

static cubind_status hand_to_driver(cubind_module *module, bool may_be_ptx, uint64_t flags)
{
	struct jit *jit = may_be_ptx ? jit_new(&module->arena, flags) : NULL;
	void *library = NULL, *in_context;

	cubind_status status = may_be_ptx && !jit ? error_no_memory() : driver_enter();
	if (status != CUBIND_OK)
		return status;
	int result =
		driver.library_load(&library, module->code.data, jit ? jit->options : NULL,
				    jit ? jit->values : NULL, jit ? jit->count : 0, NULL, NULL, 0);
	/* That succeeds even for bad PTX or a wrong arch: only a context brings the error out. */
	if (result == 0) {
		module->library = library;
		result = driver.library_module(&in_context, library);
	}
	if (jit)
		module->log = arena_printf(&module->arena, "%s%s%s", jit->errors,
					   jit->errors[0] && jit->info[0] ? "\n" : "", jit->info);
	return result ? explain_refusal(module, result) : CUBIND_OK;
}

static cubind_status ask_for_kernel_names(cubind_module *module)
{
	unsigned count = 0;

	if (!driver.library_kernel_count || !driver.library_kernels || !driver.kernel_name)
		return CUBIND_OK;
	int result = driver.library_kernel_count(&count, module->library);
	void **kernels = arena_array(&module->arena, count, sizeof(*kernels));
	if (result == 0 && count && kernels)
		result = driver.library_kernels(kernels, count, module->library);
	for (unsigned i = 0; result == 0 && kernels && i < count; i++) {
		const char *name = NULL;
		result = driver.kernel_name(&name, kernels[i]);
		names_add(&module->image.kernels, span_of_text(name));
	}
	return result ? driver_error(result, "cannot list the kernels of %s", module->name)
		      : CUBIND_OK;
}

static void add_expressions(struct image *image, const cubind_result *compiled)
{
	for (size_t i = 0; i < compiled->name_count; i++) {
		const char *symbol = compiled->lowered[i];
		if (!symbol)
			continue;
		/* What is no kernel is a variable, which compression may have hidden. */
		if (image->compressed && !names_has(&image->kernels, symbol))
			names_add(&image->globals, span_of_text(symbol));
		names_add_expression(&image->kernels, compiled->expressions[i], symbol);
		names_add_expression(&image->globals, compiled->expressions[i], symbol);
	}
}

static cubind_status load(cubind_module *module, const cubind_load_request *request)
{
	const cubind_input *input = &request->input;
	cubind_format format = (cubind_format)input->format;
	struct image *image = &module->image;

	module->log = "";
	module->name = arena_text(&module->arena, input->name ? input->name : "the module");
	cubind_status status = module->name ? fetch_code(module, input) : error_no_memory();
	if (status != CUBIND_OK)
		return status;
	if (format == CUBIND_FORMAT_AUTO)
		format = input->result ? input->result->format : sniff_format(module->code);

	status = read_code(module, format);
	if (status == CUBIND_OK)
		status = hand_to_driver(module, format != CUBIND_FORMAT_CUBIN, request->flags);
	if (status == CUBIND_OK && image->compressed)
		status = ask_for_kernel_names(module);
	if (status != CUBIND_OK)
		return status;
	if (input->result)
		add_expressions(image, input->result);
	if (module->arena.failed || names_failed(&image->kernels) || names_failed(&image->globals))
		return error_no_memory();
	return CUBIND_OK;
}

cubind_status cubind_load(const cubind_load_request *request, cubind_module **out)
{
	cubind_load_request adopted;

	if (!out)
		return error_set(CUBIND_E_INVALID, "module is NULL");
	*out = NULL;
	cubind_status status = adopt_request(&adopted, request);
	if (status != CUBIND_OK)
		return status;

	cubind_module *module = calloc(1, sizeof(*module));
	status = module ? load(module, &adopted) : error_no_memory();
	if (status == CUBIND_OK)
		*out = module;
	else
		cubind_module_free(module);
	return status;
}

cubind_status cubind_load_result(const cubind_result *result, cubind_module **module)
{
	cubind_load_request request = { .struct_size = sizeof(request), .input.result = result };

	return cubind_load(&request, module);
}

cubind_status cubind_load_source(const char *source, cubind_module **module)
{
	cubind_result *result = NULL;

	if (!module)
		return error_set(CUBIND_E_INVALID, "module is NULL");
	*module = NULL;
	cubind_status status = cubind_compile_source(source, &result);
	if (status == CUBIND_OK)
		status = cubind_load_result(result, module);
	cubind_result_free(result);
	return status;
}

void cubind_module_free(cubind_module *module)
{
	if (!module)
		return;
	if (module->library && !driver_lost_in_fork)
		driver.library_unload(module->library);
	table_deinit(&module->kernels, kernel_free);
	image_deinit(&module->image);
	arena_deinit(&module->arena);
	free(module);
}

const char *cubind_module_log(const cubind_module *module)
{
	return module ? module->log : "";
}

const void *cubind_module_data(const cubind_module *module, size_t *size)
{
	if (size)
		*size = module ? module->code.len : 0;
	return module ? module->code.data : NULL;
}

void *cubind_module_culibrary(const cubind_module *module)
{
	return module ? module->library : NULL;
}

cubind_status cubind_module_cumodule(const cubind_module *module, void **cumodule)
{
	if (cumodule)
		*cumodule = NULL;
	if (!module || !cumodule)
		return error_set(CUBIND_E_INVALID, "module or cumodule is NULL");
	cubind_status status = driver_enter();
	int result = status == CUBIND_OK ? driver.library_module(cumodule, module->library) : 0;

	return result ? driver_error(result, "cannot load %s in this context", module->name)
		      : status;
}
