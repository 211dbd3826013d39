#include "client/gpu/driver.h"

#include "client/util/error.h"
#include "proto/util/bytes.h"
#include "proto/util/why.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define FORKED "CUDA cannot be used in a process forked from one that had started it"

struct driver driver;
bool driver_lost_in_fork;

static pthread_once_t start_once = PTHREAD_ONCE_INIT;
static struct why start_failure; /* empty once the driver works */
static bool has_libraries;

enum need {
	ALWAYS,
	FOR_LOADING,
	OPTIONAL
};

static const struct {
	const char *name;
	void *function;
	enum need need;
} symbols[] = {
	{ "cuInit", &driver.init, ALWAYS },
	{ "cuDriverGetVersion", &driver.version, ALWAYS },
	{ "cuGetErrorName", &driver.error_name, ALWAYS },
	{ "cuGetErrorString", &driver.error_text, ALWAYS },
	{ "cuDeviceGetAttribute", &driver.device_attribute, ALWAYS },
	{ "cuDevicePrimaryCtxRetain", &driver.primary_retain, ALWAYS },
	{ "cuCtxGetCurrent", &driver.context_get, ALWAYS },
	{ "cuCtxSetCurrent", &driver.context_set, ALWAYS },
	{ "cuCtxPushCurrent_v2", &driver.context_push, ALWAYS },
	{ "cuCtxPopCurrent_v2", &driver.context_pop, ALWAYS },
	{ "cuCtxGetDevice", &driver.context_device, ALWAYS },
	{ "cuStreamGetCtx", &driver.stream_context, ALWAYS },
	{ "cuStreamSynchronize", &driver.stream_wait, ALWAYS },
	{ "cuMemAlloc_v2", &driver.memory_alloc, ALWAYS },
	{ "cuMemFree_v2", &driver.memory_free, ALWAYS },
	{ "cuMemcpyAsync", &driver.memory_copy, ALWAYS },
	{ "cuLaunchKernel", &driver.launch, ALWAYS },
	{ "cuLaunchKernelEx", &driver.launch_with, FOR_LOADING },
	{ "cuLibraryLoadData", &driver.library_load, FOR_LOADING },
	{ "cuLibraryUnload", &driver.library_unload, FOR_LOADING },
	{ "cuLibraryGetModule", &driver.library_module, FOR_LOADING },
	{ "cuLibraryGetKernel", &driver.library_kernel, FOR_LOADING },
	{ "cuLibraryGetGlobal", &driver.library_global, FOR_LOADING },
	{ "cuKernelGetFunction", &driver.kernel_function, FOR_LOADING },
	{ "cuKernelGetAttribute", &driver.kernel_get, FOR_LOADING },
	{ "cuKernelSetAttribute", &driver.kernel_set, FOR_LOADING },
	{ "cuDeviceGetCount", &driver.device_count, OPTIONAL },
	{ "cuDeviceGetName", &driver.device_name, OPTIONAL },
	{ "cuLibraryGetKernelCount", &driver.library_kernel_count, OPTIONAL },
	{ "cuLibraryEnumerateKernels", &driver.library_kernels, OPTIONAL },
	{ "cuKernelGetName", &driver.kernel_name, OPTIONAL },
	{ "cuKernelGetParamInfo", &driver.kernel_parameter, OPTIONAL },
};

static void describe(struct why *why, int result)
{
	const char *name = NULL, *text = NULL;

	if (driver.error_name(result, &name) == 0 && driver.error_text(result, &text) == 0)
		why_set(why, 0, "%s (%s)", text, name);
	else
		why_set(why, 0, "CUDA error %d", result);
}

static bool bind_symbols(void *library)
{
	has_libraries = true;
	for (size_t i = 0; i < COUNT_OF(symbols); i++) {
		void *function = dlsym(library, symbols[i].name);
		memcpy(symbols[i].function, &function, sizeof(function));
		if (function)
			continue;
		/* Reading it clears it, so that the program's next dlerror is its own. */
		const char *error = dlerror();
		if (symbols[i].need == ALWAYS)
			return why_set(&start_failure, false, "the CUDA driver is unusable: %s",
				       error);
		has_libraries &= symbols[i].need == OPTIONAL;
	}
	return true;
}

static void note_fork(void)
{
	driver_lost_in_fork = !start_failure.text[0];
}

static void start(void)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
	struct why words;

	if (!library)
		why_set(&start_failure, 0, "there is no CUDA driver: %s", dlerror());
	if (!library || !bind_symbols(library))
		return;

	/* Before cuInit, whose locks a child forked in the middle of it would find held. */
	pthread_atfork(NULL, NULL, note_fork);
	int result = driver.init(0);
	if (result == 0)
		return;
	describe(&words, result);
	why_set(&start_failure, 0, "the CUDA driver finds no GPU: %s%s", words.text,
		result == DRIVER_NOT_INITIALIZED ? "; one cause is that " FORKED : "");
}

cubind_status driver_start(void)
{
	if (driver_lost_in_fork)
		return error_set(CUBIND_E_NO_GPU, FORKED);
	pthread_once(&start_once, start);
	return start_failure.text[0] ? error_set(CUBIND_E_NO_GPU, "%s", start_failure.text)
				     : CUBIND_OK;
}

cubind_status driver_enter(void)
{
	cubind_status status = driver_start();
	void *context = NULL;
	int version = 0;

	if (status != CUBIND_OK)
		return status;
	if (!has_libraries) {
		driver.version(&version);
		return error_set(CUBIND_E_DRIVER,
				 "the driver is of CUDA %d.%d, and 12.0 or later is needed",
				 version / 1000, version % 1000 / 10);
	}
	int result = driver.context_get(&context);
	if (result == 0 && context)
		return CUBIND_OK;

	/* Never released, like the runtime's hold: memory and code in it may be in use. */
	if (result == 0)
		result = driver.primary_retain(&context, 0);
	if (result == 0)
		result = driver.context_set(context);
	return result ? driver_error(result, "cannot make a context on device 0") : CUBIND_OK;
}

cubind_status driver_error(int result, const char *format, ...)
{
	SCOPED(buf) what = { 0 };
	struct why words;
	va_list args;

	va_start(args, format);
	buf_vprintf(&what, format, args);
	va_end(args);
	describe(&words, result);

	cubind_status status = result == DRIVER_OUT_OF_MEMORY	    ? CUBIND_E_NO_MEMORY
			       : result == DRIVER_NO_BINARY_FOR_GPU ? CUBIND_E_ARCH
			       : result == DRIVER_INVALID_PTX	    ? CUBIND_E_COMPILE
								    : CUBIND_E_DRIVER;
	error_set(status, "%s: %s", buf_text(&what) ? buf_text(&what) : "", words.text);
	return status;
}
