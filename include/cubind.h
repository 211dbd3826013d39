/*
 * cubind: compile a CUDA kernel once, and serve it to every process that asks again.
 *
 * Every function may be called from any thread, and in the child of a fork. The library never
 * prints, exits or installs a signal handler. Nothing here needs a CUDA header, a macro or a
 * variadic call, so any foreign-function interface can use it.
 *
 * A struct that begins with struct_size may gain fields at its end. Zero it, set struct_size to
 * its size, and fill in what you need: zero always means "the default". Enumerations may gain
 * values, and never renumber.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef CUBIND_H
#define CUBIND_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUBIND_VERSION "0.1.0"

/* The version of the library in use, which may be later than CUBIND_VERSION. */
const char *cubind_version(void);

/* ---- Errors ---- */

typedef enum cubind_status {
	CUBIND_OK = 0,
	CUBIND_E_INVALID = 1, /* a wrong argument, or text that the compiler would misread */
	CUBIND_E_COMPILE = 2, /* the compiler or linker said no; the result has its log */
	CUBIND_E_NO_MEMORY = 3,
	CUBIND_E_TOOLKIT = 4, /* NVRTC, nvJitLink or nvFatbin is missing or broken */
	CUBIND_E_NO_GPU = 5, /* no driver, or no device */
	CUBIND_E_ARCH =
		6, /* the compiler cannot make code for this GPU, or the code is not for it */
	CUBIND_E_LIMIT = 7, /* over a limit on size, or on the compiler's time or memory */
	CUBIND_E_CRASHED = 8, /* the compiler died on this input */
	CUBIND_E_IO = 9,
	CUBIND_E_NOT_FOUND = 10, /* no such kernel or global, or several */
	CUBIND_E_DRIVER = 11, /* the CUDA driver refused */
	CUBIND_E_ARGUMENTS = 12, /* a checked launch had the wrong number or size of arguments */
	CUBIND_E_NOT_CACHED = 13, /* with CUBIND_LOOKUP_ONLY */
	CUBIND_E_TIMED_OUT = 14 /* the request's timeout_ms has passed; the compile goes on */
} cubind_status;

/* "CUBIND_E_COMPILE", and so on. Never NULL. */
const char *cubind_status_name(cubind_status status);

/*
 * Describes this thread's latest failure, with the compiler's log where there is one. Never NULL;
 * valid until this thread next calls a function that returns a cubind_status.
 */
const char *cubind_last_error(void);

/* ---- Compiling and linking ---- */

typedef struct cubind_result cubind_result;

/* Kinds of code: what to produce, what to read from a result, and what a link input is. */
typedef enum cubind_format {
	CUBIND_FORMAT_AUTO = 0,
	CUBIND_FORMAT_CUBIN = 1,
	CUBIND_FORMAT_PTX = 2,
	CUBIND_FORMAT_LTOIR = 3,
	CUBIND_FORMAT_FATBIN = 4,
	CUBIND_FORMAT_OBJECT = 5, /* link inputs only: a host object with device code */
	CUBIND_FORMAT_ARCHIVE = 6, /* link inputs only: such as libcudadevrt.a */
	CUBIND_FORMAT_OPTIXIR = 7, /* results only, with the option -optix-ir */
	CUBIND_FORMAT_TILEIR = 8 /* results only, with --enable-tile or --tile-only (CUDA 13.3) */
} cubind_format;

enum cubind_flag {
	/* Do not add the toolkit's own include directories after the caller's. */
	CUBIND_NO_DEFAULT_INCLUDES = 1 << 0,
	/* Show the compiler real paths even where the code uses none. A moved tree then misses. */
	CUBIND_REAL_PATHS = 1 << 1,
	/* Compile in this process; neither read nor fill the cache. */
	CUBIND_NO_CACHE = 1 << 2,
	/* Let other clients' misses go first. */
	CUBIND_BACKGROUND = 1 << 3,
	/* Supply <stdint.h>, <math.h>, <type_traits> and the like, after all other directories. */
	CUBIND_STD_HEADERS = 1 << 4,
	/* Never compile: what the store, bundles and remote lack gives CUBIND_E_NOT_CACHED. */
	CUBIND_LOOKUP_ONLY = 1 << 5
};

/* A header that `#include "name"` finds before any file. */
typedef struct cubind_header {
	const char *name;
	const char *text;
	size_t text_len; /* 0 if text ends with a NUL */
} cubind_header;

typedef struct cubind_request {
	size_t struct_size;
	const char *source; /* CUDA C++; NULL to read the file `name` */
	size_t source_len; /* 0 if source ends with a NUL */
	const char *name; /* for the log; its directory is searched for "quoted" includes */
	/*
	 * "sm_90", "sm_90a", "compute_90", "90", "9.0" or "native"; for a fatbin, a list with
	 * commas. With NULL, an -arch among the options counts, or else the GPU of the current
	 * context, or device 0 if there is no context.
	 */
	const char *arch;
	const char *const *options; /* NVRTC's */
	size_t option_count;
	const cubind_header *headers;
	size_t header_count;
	const char *const *name_expressions; /* such as "reduce<float, 256>" */
	size_t name_expression_count;
	const char *toolkit; /* a toolkit's directory or libnvrtc's path; NULL to search */
	uint32_t emit; /* a cubind_format. AUTO leaves it to the options: usually cubin and PTX */
	uint32_t flags; /* of enum cubind_flag */
	/*
	 * Unless it is 0, the call or job ends with CUBIND_E_TIMED_OUT this long after it began.
	 * The compile then goes on for as long as this process lives, so that a later call hits. A
	 * compile that has begun in this process is waited for, as nothing would keep its result.
	 */
	uint64_t timeout_ms;
} cubind_request;

/* Code to link or load. Set `data` or `result`; with neither, the file `name` is read. */
typedef struct cubind_input {
	const char *name; /* for the log. A bare "libcudadevrt.a" is also sought in the toolkit */
	const void *data;
	size_t size; /* may be 0 for PTX that ends with a NUL */
	const cubind_result *result;
	uint32_t format; /* a cubind_format. AUTO tells it from the bytes */
	uint32_t reserved; /* 0 */
} cubind_input;

typedef struct cubind_link_request {
	size_t struct_size;
	const cubind_input *inputs;
	size_t input_count;
	const char *arch; /* as in cubind_request */
	const char *const *options; /* nvJitLink's. -arch is supplied, and -lto for LTO-IR inputs */
	size_t option_count;
	const char *toolkit;
	uint32_t emit; /* AUTO or CUBIN; or PTX, if every input is LTO-IR */
	uint32_t flags;
	uint64_t timeout_ms; /* as in cubind_request */
} cubind_link_request;

/*
 * Fetches or compiles, blocking until done. The request is borrowed for the call. With no daemon
 * to be had, the work is done in this process.
 *
 * *result is set on CUBIND_OK and, to carry the log, on CUBIND_E_COMPILE; otherwise it is NULL.
 * Free it with cubind_result_free.
 */
cubind_status cubind_compile(const cubind_request *request, cubind_result **result);
cubind_status cubind_link(const cubind_link_request *request, cubind_result **result);

/* cubind_compile for a string that ends with a NUL, with every default. */
cubind_status cubind_compile_source(const char *source, cubind_result **result);

/*
 * Compiles side by side, and returns once all are done. results[i] is as cubind_compile leaves
 * it, and so is statuses[i], unless `statuses` is NULL. Returns the first failure, or CUBIND_OK.
 * `requests` is an array whose elements all have the same struct_size.
 */
cubind_status cubind_compile_many(const cubind_request *requests, size_t count,
				  cubind_result **results, cubind_status *statuses);

/*
 * Never compiles: takes the hits, and sets the other results to NULL. It passes over fatbins and
 * sources that are given as files, and does not ask a remote. Returns how many it found.
 */
size_t cubind_find_many(const cubind_request *requests, size_t count, cubind_result **results);

/* ---- The same without blocking ---- */

typedef struct cubind_job cubind_job;

/*
 * Copies the request, settles its arch, and returns while the work goes on. Headers on disk are
 * read later, so keep the working directory if their paths are relative. Each job must go to
 * cubind_job_wait or cubind_job_free, once. On failure *job is NULL.
 */
cubind_status cubind_compile_start(const cubind_request *request, cubind_job **job);
cubind_status cubind_link_start(const cubind_link_request *request, cubind_job **job);

/* 1 if cubind_job_wait would not block, else 0. */
int cubind_job_done(cubind_job *job);

/*
 * A descriptor that turns readable when the job is done. The job owns it. Gives -1 if the process
 * is nearly out of descriptors; ask cubind_job_done from time to time instead.
 */
int cubind_job_fd(cubind_job *job);

/* Waits, frees the job, and returns as the blocking call would have. */
cubind_status cubind_job_wait(cubind_job *job, cubind_result **result);

/* Abandons the job without waiting. Accepts NULL. */
void cubind_job_free(cubind_job *job);

/* ---- Results ---- */

typedef enum cubind_origin {
	CUBIND_ORIGIN_COMPILED = 1, /* the daemon compiled it for this request */
	CUBIND_ORIGIN_CACHE = 2,
	CUBIND_ORIGIN_COALESCED = 3, /* it was being compiled for someone else, and we waited */
	CUBIND_ORIGIN_IN_PROCESS = 4, /* compiled here; see cubind_result_bypass_reason */
	CUBIND_ORIGIN_BUNDLE = 5,
	CUBIND_ORIGIN_REMOTE = 6
} cubind_origin;

/* "compiled", "cache", "coalesced", "in-process", "bundle" or "remote". Never NULL. */
const char *cubind_origin_name(cubind_origin origin);

/* A result never changes, and owns all that the functions below return. Accepts NULL. */
void cubind_result_free(cubind_result *result);

/* The result's main output: a fatbin, LTO-IR, a cubin or PTX. AUTO after a failure. */
cubind_format cubind_result_format(const cubind_result *result);

/*
 * One output, or with AUTO the main one; NULL if there is none. The bytes are aligned for the
 * driver and followed by a NUL, which *size does not count, for PTX either. `size` may be NULL.
 */
const void *cubind_result_data(const cubind_result *result, cubind_format format, size_t *size);

/* The compiler's log, with warnings, also on a hit. Never NULL; not always valid UTF-8. */
const char *cubind_result_log(const cubind_result *result);

/* The mangled name for one of the request's name expressions, or NULL. */
const char *cubind_result_lowered_name(const cubind_result *result, const char *expression);

/* The request's index-th name expression, or NULL past the last. */
const char *cubind_result_name_expression(const cubind_result *result, size_t index);

/* What it was compiled for, such as "sm_90"; for a fatbin, a list with commas. */
const char *cubind_result_arch(const cubind_result *result);

cubind_origin cubind_result_origin(const cubind_result *result);

/* Why it was compiled in this process, as a sentence; NULL for any other origin. */
const char *cubind_result_bypass_reason(const cubind_result *result);

/* How long the compiler took when it made this, which is what a hit saves. */
double cubind_result_compile_seconds(const cubind_result *result);

/*
 * The id of its entry, in 64 hex digits, as `cubinctl show`, `pin` and `rm` take it. NULL if it was
 * compiled in this process, or is a fatbin of several archs, each of which has an entry.
 */
const char *cubind_result_id(const cubind_result *result);

/*
 * The files that the compile included, by the caller's paths, in the order of their first use. The
 * count is -1 if it was compiled in this process, which cannot tell. NULL past the last.
 */
int cubind_result_header_count(const cubind_result *result);
const char *cubind_result_header(const cubind_result *result, size_t index);

/* The library makes these, and may add fields at the end. */
typedef struct cubind_kernel_info {
	const char *name; /* its symbol */
	uint32_t registers; /* for each thread */
	uint32_t stack_bytes; /* of its own frame */
	uint64_t shared_bytes; /* static shared memory */
} cubind_kernel_info;

/* The index-th kernel of the result's cubin, or NULL past the last. Needs no GPU. */
const cubind_kernel_info *cubind_result_kernel(const cubind_result *result, size_t index);

/* ---- Loading ---- */

/*
 * The functions from here on need a CUDA driver of version 12 or later, and load it at first need.
 * They work with the calling thread's current context, which is also the runtime API's. If there
 * is none, they make device 0's primary context current, and leave it so. A process forked from
 * one that has used the driver cannot use it: there they give CUBIND_E_NO_GPU.
 *
 * Modules and kernels belong to no context. The driver loads their code into each context that
 * uses them, so one module serves all the devices that it has code for.
 */
typedef struct cubind_module cubind_module;
typedef struct cubind_kernel cubind_kernel;

/* For PTX, which the driver compiles. */
enum cubind_load_flag {
	CUBIND_LOAD_VERBOSE = 1 << 0, /* put the use of registers and memory in the log */
	CUBIND_LOAD_DEBUG = 1 << 1, /* make debug information */
	CUBIND_LOAD_LINE_INFO = 1 << 2
};

typedef struct cubind_load_request {
	size_t struct_size;
	cubind_input input; /* a cubin, PTX or fatbin, given as for a link */
	uint64_t flags; /* of enum cubind_load_flag */
} cubind_load_request;

/*
 * Loads code for launching. The request and its result or data are borrowed for the call. Free
 * *module with cubind_module_free; on failure it is NULL.
 *
 * CUBIND_E_INVALID: the code is cut short, its structure is damaged, or it must be linked first.
 * CUBIND_E_ARCH: it has nothing for this GPU. CUBIND_E_COMPILE: the driver found errors in the PTX,
 * and cubind_last_error has its log. CUBIND_E_DRIVER: the driver refused for another reason.
 */
cubind_status cubind_load(const cubind_load_request *request, cubind_module **module);

/* cubind_load for a result's main output. */
cubind_status cubind_load_result(const cubind_result *result, cubind_module **module);

/* cubind_compile_source, then cubind_load_result. */
cubind_status cubind_load_source(const char *source, cubind_module **module);

/*
 * Unloads the code, and frees the module's kernels, globals and all that the functions below have
 * returned. Wait for its launches first. Accepts NULL.
 */
void cubind_module_free(cubind_module *module);

/*
 * Finds a kernel, which the module owns. `name` is, in this order of preference: its symbol
 * ("_Z5hellov"); one of the request's name expressions; its C++ name with template arguments
 * ("ns::reduce<float, 256>") or without; or one of those without leading namespaces.
 *
 * If none fits, or several do, the status is CUBIND_E_NOT_FOUND, *kernel is NULL, and
 * cubind_last_error lists the names to choose from.
 */
cubind_status cubind_module_kernel(cubind_module *module, const char *name, cubind_kernel **kernel);

/*
 * Finds a __device__, __constant__ or __managed__ variable, by the same kinds of name. *address is
 * the device address of the current context's copy. `size` may be NULL.
 */
cubind_status cubind_module_global(cubind_module *module, const char *name, void **address,
				   size_t *size);

/* The symbol of the module's index-th kernel, or NULL past the last. */
const char *cubind_module_kernel_name(const cubind_module *module, size_t index);

/* What the driver said as it compiled PTX: nothing, if it used its own cache. Never NULL. */
const char *cubind_module_log(const cubind_module *module);

/* The code that was loaded, followed by a NUL that *size does not count. `size` may be NULL. */
const void *cubind_module_data(const cubind_module *module, size_t *size);

/* The CUlibrary, and the CUmodule that it has in the current context. Do not unload them. */
void *cubind_module_culibrary(const cubind_module *module);
cubind_status cubind_module_cumodule(const cubind_module *module, void **cumodule);

/* The CUkernel, and the CUfunction that it has in the current context. */
void *cubind_kernel_cukernel(const cubind_kernel *kernel);
cubind_status cubind_kernel_cufunction(const cubind_kernel *kernel, void **cufunction);

/* The kernel's symbol. Never NULL. */
const char *cubind_kernel_name(const cubind_kernel *kernel);

/* How many parameters it has; -1 if the driver cannot tell, as before CUDA 12.4. */
int cubind_kernel_parameter_count(const cubind_kernel *kernel);

/* The size in bytes of its index-th parameter, or 0 past the last. */
size_t cubind_kernel_parameter_size(const cubind_kernel *kernel, size_t index);

/* ---- Launching ---- */

enum cubind_launch_flag {
	/* All blocks are resident at once, so that the grid can synchronise. */
	CUBIND_LAUNCH_COOPERATIVE = 1 << 0
};

/* Dimensions are x, y and z. The x of grid and block must be set; a y or z of 0 means 1. */
typedef struct cubind_launch_config {
	size_t struct_size;
	uint32_t grid[3]; /* in blocks */
	uint32_t block[3]; /* in threads */
	uint32_t cluster[3]; /* in blocks; all 0 for none, or for the kernel's __cluster_dims__ */
	uint32_t flags; /* of enum cubind_launch_flag */
	size_t shared_bytes; /* dynamic shared memory, up to all that the device has for a block */
	void *stream; /* a CUstream or cudaStream_t; NULL for the legacy default stream */
} cubind_launch_config;

/*
 * Queues the kernel on the stream, in that stream's context, and returns without waiting.
 * arguments[i] points to the i-th argument's value, which is copied. As with cuLaunchKernel,
 * nothing checks their number or sizes. A fault in the kernel shows in a later call.
 */
cubind_status cubind_launch(cubind_kernel *kernel, const cubind_launch_config *config,
			    void **arguments);

typedef struct cubind_argument {
	const void *value;
	size_t size;
} cubind_argument;

/*
 * The same, but a wrong number or size of arguments gives CUBIND_E_ARGUMENTS, and no launch. Types
 * of one size are not told apart. With a driver before CUDA 12.4 it gives CUBIND_E_DRIVER.
 */
cubind_status cubind_launch_checked(cubind_kernel *kernel, const cubind_launch_config *config,
				    const cubind_argument *arguments, size_t count);

/* ---- The device, for programs that use no other CUDA library ---- */

/* 90 for sm_90: the arch that "native" means on this thread. Makes no context. */
cubind_status cubind_device_arch(int *arch);

/* cuMemAlloc and cuMemFree. A size of 0 gives NULL, which cubind_device_free accepts. */
cubind_status cubind_device_alloc(size_t size, void **address);
cubind_status cubind_device_free(void *address);

/* Copies between any two of host and device, after the work queued on the stream, and waits. */
cubind_status cubind_device_copy(void *to, const void *from, size_t size, void *stream);

/* Waits for the work queued on the stream, and reports a fault in it. Flushes printf. */
cubind_status cubind_device_wait(void *stream);

#ifdef __cplusplus
}
#endif

#endif
