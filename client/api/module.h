/*
 * A module is a CUlibrary and a kernel is a CUkernel. The driver keeps those in step with contexts
 * as they come, go and are reset, which a CUmodule of ours could not safely follow.
 */
#ifndef CUBIND_CLIENT_API_MODULE_H
#define CUBIND_CLIENT_API_MODULE_H

#include "client/gpu/image.h"
#include "cubind.h"

/* Once it is loaded, only `kernels` changes, under process_lock. */
struct cubind_module {
	struct arena arena; /* the texts, the code, and all that the driver was given pointers to */
	const char *name;
	const char *log;
	struct span code;
	struct image image;
	void *library;
	struct table kernels; /* those that have been asked for, by symbol */
};

struct cubind_kernel {
	void *handle;
	size_t shared_unasked; /* the dynamic shared memory that it may have without opting in */
	/* A bit for each device on which it has opted in. */
	_Atomic uint64_t large_shared;
	_Atomic uint64_t large_clusters;
	int parameter_count;
	struct buf parameter_sizes; /* of size_t */
	char symbol[];
};

/* Takes a cubind_kernel, with the type that table_deinit asks for. */
void kernel_free(void *kernel);

#endif
