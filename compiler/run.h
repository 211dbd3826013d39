/*
 * Loads NVRTC or nvJitLink and runs one request through it. Workers use this, and so does a
 * client that compiles for itself. NVIDIA's headers are not needed to build it.
 */
#ifndef CUBIND_COMPILER_RUN_H
#define CUBIND_COMPILER_RUN_H

#include "compiler/build.h"
#include "proto/request.h"
#include "proto/result.h"

/* The values of nvrtcResult that cubind acts on. */
enum nvrtc_status {
	NVRTC_STATUS_OUT_OF_MEMORY = 1,
	NVRTC_STATUS_INVALID_OPTION = 5,
	NVRTC_STATUS_COMPILATION = 6,
	NVRTC_STATUS_BUILTIN_FAILURE = 7,
	NVRTC_STATUS_INTERNAL = 11,
};

/* And of nvJitLinkResult. */
enum nvjitlink_status {
	NVJITLINK_STATUS_THREADPOOL = 7,
};

/* Both libraries give out each part through such a pair. NULL where a release has none. */
struct part_getter {
	int (*size)(void *handle, size_t *size);
	int (*copy)(void *handle, void *out);
};

struct compiler {
	enum compiler_kind kind;
	int major;
	int minor;
	struct part_getter parts[PART_COUNT];
	int (*destroy)(void **handle);
	struct {
		int (*create)(void **program, const char *source, const char *name, int count,
			      const char *const *headers, const char *const *header_names);
		int (*add_name)(void *program, const char *expression);
		int (*compile)(void *program, int count, const char *const *options);
		int (*lowered_name)(void *program, const char *expression, const char **lowered);
		int (*arch_count)(int *count);
		int (*archs)(int *archs);
		int (*set_pch_heap_size)(size_t size); /* NULL before 12.8 */
		/* NULL before 13.3 */
		int (*install_headers)(const char *dir, unsigned flags, const char **error);
	} nvrtc;
	struct {
		int (*create)(void **link, uint32_t count, const char *const *options);
		int (*add)(void *link, int type, const void *data, size_t size, const char *name);
		int (*complete)(void *link);
	} nvjitlink;
};

/* NVRTC asks for them by soname at its first compile, which finds those that are loaded. */
bool compiler_load_builtins(const struct compiler_build *build);

/* Returns 0 or -ELIBBAD. The library stays loaded: neither survives being unloaded. */
int compiler_load(struct compiler *compiler, const struct compiler_build *build, struct why *why);

/*
 * Appends the encoded result to `out`, whatever the compiler made of the request. From 12.9
 * on it adds -no-cache, without which the compilers load the driver and call cuInit.
 * Returns 0, -EFBIG or -ENOMEM.
 */
int compiler_run(const struct compiler *compiler, const struct request *request, struct buf *out);

/* "NVRTC" or "nvJitLink". */
const char *compiler_name(enum compiler_kind kind);
enum compiler_kind compiler_for(const struct request *request);

/* Appends those that an NVRTC knows, as "75 80 86". Returns false if it will not say. */
bool compiler_list_archs(const struct compiler *compiler, struct buf *out);

#endif
