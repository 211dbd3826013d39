/* Loads a compiler and runs one request through it: in a worker, or in a client's own process. */
#ifndef CUBIND_COMPILER_RUN_H
#define CUBIND_COMPILER_RUN_H

#include "compiler/compiler.h"
#include "proto/util/arena.h"

/* Compilers give out each part through such a pair. NULL where a release has none. */
struct part_getter {
	int (*size)(void *handle, size_t *size);
	int (*copy)(void *handle, void *out);
};

struct loaded_compiler {
	const struct compiler *compiler;
	int major;
	int minor;
	struct part_getter parts[PART_COUNT];
	int (*destroy)(void **handle);
	void *functions[FUNCTIONS_MAX]; /* the descriptor reads these as a struct */
};

/* One run of a compiler. */
struct run {
	const struct loaded_compiler *loaded;
	const struct request *request;
	const char **options; /* the request's, with room for one before them */
	size_t option_count;
	struct arena arena; /* lasts until the handle is destroyed */
	void *handle;
	int status;
	struct buf *out;
	size_t start; /* of the result, in `out` */
};

/* The library asks for it by soname at its first compile, which finds one that is loaded. */
bool compiler_load_companion(const struct compiler_build *build);
/* Returns 0 or -ELIBBAD. The library stays loaded: none survives being unloaded. */
int compiler_load(struct loaded_compiler *loaded, const struct compiler_build *build,
		  struct why *why);

/* Appends the encoded result, whatever the compiler made of the request. 0, -EFBIG or -ENOMEM. */
int compiler_run(const struct loaded_compiler *loaded, const struct request *request,
		 struct buf *out);

/* For descriptors. From 12.9 on, adds -no-cache, without which the driver is loaded and started. */
void run_without_own_cache(struct run *run);
/* These return as compiler_run does. The second does the parts in their order, up to `last`. */
int run_put_part(const struct run *run, enum result_part part);
int run_put_parts(const struct run *run, enum result_part last);

#endif
