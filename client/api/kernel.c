/* Finds a module's kernels and globals. */
#include "client/util/error.h"
#include "compiler/demangle.h"
#include "client/gpu/driver.h"
#include "client/api/module.h"
#include "client/util/process.h"

#include <stdlib.h>
#include <string.h>

/* What a block may use without opting in, static and dynamic together, on every GPU. */
#define SHARED_UNASKED (48 * 1024)

struct kernel_search {
	const cubind_module *module;
	const char *kind; /* "kernel" or "global" */
	const char *name;
	const char *symbol; /* NULL if the module's names do not have it */
	struct buf choices;
};

static cubind_status not_found(struct kernel_search *search)
{
	const char *choices = buf_text(&search->choices);

	if (!choices)
		return error_no_memory();
	if (search->symbol)
		return error_set(CUBIND_E_NOT_FOUND, "%s has no %s \"%s\" for this GPU",
				 search->module->name, search->kind, search->name);
	return error_set(CUBIND_E_NOT_FOUND, "%s has no %s \"%s\"%s%s", search->module->name,
			 search->kind, search->name,
			 *choices ? "; it has:"
			 : search->module->image.compressed
				 ? "; it is compressed, so none are listed"
				 : ", nor any other",
			 choices);
}

/* Succeeds with no symbol if only the driver can tell, as the code is compressed. */
static cubind_status search_run(struct kernel_search *search, const struct names *names)
{
	long count = names_find(names, search->name, &search->symbol, &search->choices);

	if (count < 0 || !buf_text(&search->choices))
		return error_no_memory();
	if (count > 1)
		return error_set(CUBIND_E_NOT_FOUND, "\"%s\" fits %ld %ss in %s; name one of:%s",
				 search->name, count, search->kind, search->module->name,
				 buf_text(&search->choices));
	return count || search->module->image.compressed ? driver_enter() : not_found(search);
}

static cubind_status search_conclude(struct kernel_search *search, int result)
{
	if (result == DRIVER_NOT_FOUND)
		return not_found(search);
	if (result == DRIVER_INVALID_IMAGE)
		return driver_error(result,
				    "cannot load the %s \"%s\", whose code is damaged, or was "
				    "compiled with -rdc and not linked",
				    search->kind, search->name);
	return result ? driver_error(result, "cannot load the %s \"%s\"", search->kind,
				     search->name)
		      : CUBIND_OK;
}

void kernel_free(void *kernel)
{
	buf_deinit(&((cubind_kernel *)kernel)->parameter_sizes);
	free(kernel);
}

static int read_parameters(cubind_kernel *kernel)
{
	size_t offset, size;

	kernel->parameter_count = driver.kernel_parameter ? 0 : -1;
	while (driver.kernel_parameter) {
		int result = driver.kernel_parameter(
			kernel->handle, (size_t)kernel->parameter_count, &offset, &size);
		if (result != 0) /* The driver has no other way to say how many there are. */
			return result == DRIVER_INVALID_VALUE ? 0 : result;
		buf_append(&kernel->parameter_sizes, &size, sizeof(size));
		if (kernel->parameter_sizes.failed)
			return DRIVER_OUT_OF_MEMORY;
		kernel->parameter_count++;
	}
	return 0;
}

/* The module's kernel for this symbol. If it has none yet, `fresh` is added, unless it is NULL. */
static cubind_kernel *remember(cubind_module *module, const char *symbol, cubind_kernel *fresh)
{
	process_lock();
	cubind_kernel *kept = table_get(&module->kernels, span_of_text(symbol));
	if (!kept && fresh && table_add(&module->kernels, span_of_text(fresh->symbol), fresh) == 0)
		kept = fresh;
	process_unlock();
	return kept;
}

static int kernel_load(cubind_module *module, const char *symbol, cubind_kernel **out)
{
	cubind_kernel *kernel = calloc(1, sizeof(*kernel) + strlen(symbol) + 1);
	int device = 0, static_shared = 0;
	void *function;

	if (!kernel)
		return DRIVER_OUT_OF_MEMORY;
	memcpy(kernel->symbol, symbol, strlen(symbol) + 1);
	int result = driver.library_kernel(&kernel->handle, module->library, symbol);
	/* Loaded now, as a lazy load at the first launch may wait for kernels that are running. */
	if (result == 0)
		result = driver.kernel_function(&function, kernel->handle);
	if (result == 0)
		result = driver.context_device(&device);
	if (result == 0)
		result = driver.kernel_get(&static_shared, KERNEL_STATIC_SHARED, kernel->handle,
					   device);
	if (static_shared < SHARED_UNASKED)
		kernel->shared_unasked = (size_t)(SHARED_UNASKED - static_shared);
	if (result == 0)
		result = read_parameters(kernel);
	/* Another thread may have loaded it meanwhile. */
	*out = result == 0 ? remember(module, symbol, kernel) : NULL;
	if (*out != kernel)
		kernel_free(kernel);
	return result == 0 && !*out ? DRIVER_OUT_OF_MEMORY : result;
}

cubind_status cubind_module_kernel(cubind_module *module, const char *name, cubind_kernel **kernel)
{
	struct kernel_search search = { .module = module, .kind = "kernel", .name = name };

	if (kernel)
		*kernel = NULL;
	if (!module || !name || !kernel)
		return error_set(CUBIND_E_INVALID, "module, name or kernel is NULL");
	cubind_status status = search_run(&search, &module->image.kernels);
	const char *symbol = search.symbol ? search.symbol : name;
	if (status == CUBIND_OK && !(*kernel = remember(module, symbol, NULL)))
		status = search_conclude(&search, kernel_load(module, symbol, kernel));
	buf_deinit(&search.choices);
	return status;
}

cubind_status cubind_module_global(cubind_module *module, const char *name, void **address,
				   size_t *size)
{
	struct kernel_search search = { .module = module, .kind = "global", .name = name };
	SCOPED(buf) guess = { 0 };
	size_t bytes = 0;

	if (address)
		*address = NULL;
	if (size)
		*size = 0;
	if (!module || !name || !address)
		return error_set(CUBIND_E_INVALID, "module, name or address is NULL");
	cubind_status status = search_run(&search, &module->image.globals);
	if (status == CUBIND_OK) {
		if (!search.symbol)
			mangle_variable(&guess, name);
		const char *symbol = search.symbol ? search.symbol : buf_text(&guess);
		int result =
			symbol ? driver.library_global(address, &bytes, module->library, symbol)
			       : DRIVER_OUT_OF_MEMORY;
		status = search_conclude(&search, result);
	}
	if (size)
		*size = bytes;
	buf_deinit(&search.choices);
	return status;
}

const char *cubind_module_kernel_name(const cubind_module *module, size_t index)
{
	return module ? names_symbol(&module->image.kernels, index) : NULL;
}

void *cubind_kernel_cukernel(const cubind_kernel *kernel)
{
	return kernel ? kernel->handle : NULL;
}

cubind_status cubind_kernel_cufunction(const cubind_kernel *kernel, void **cufunction)
{
	if (cufunction)
		*cufunction = NULL;
	if (!kernel || !cufunction)
		return error_set(CUBIND_E_INVALID, "kernel or cufunction is NULL");
	cubind_status status = driver_enter();
	int result = status == CUBIND_OK ? driver.kernel_function(cufunction, kernel->handle) : 0;

	return result ? driver_error(result, "cannot load %s in this context", kernel->symbol)
		      : status;
}

const char *cubind_kernel_name(const cubind_kernel *kernel)
{
	return kernel ? kernel->symbol : "";
}

int cubind_kernel_parameter_count(const cubind_kernel *kernel)
{
	return kernel ? kernel->parameter_count : -1;
}

size_t cubind_kernel_parameter_size(const cubind_kernel *kernel, size_t index)
{
	if (!kernel || index >= kernel->parameter_sizes.len / sizeof(size_t))
		return 0;
	return ((const size_t *)kernel->parameter_sizes.data)[index];
}
