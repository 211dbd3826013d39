/* What the files of NVRTC's descriptor share. */
#ifndef CUBIND_COMPILER_NVRTC_NVRTC_H
#define CUBIND_COMPILER_NVRTC_NVRTC_H

#include "compiler/run.h"

/* In the order of the descriptor's `functions`. */
struct nvrtc_api {
	int (*create)(void **program, const char *source, const char *name, int count,
		      const char *const *headers, const char *const *header_names);
	int (*add_name)(void *program, const char *expression);
	int (*compile)(void *program, int count, const char *const *options);
	int (*lowered_name)(void *program, const char *expression, const char **lowered);
	int (*arch_count)(int *count);
	int (*archs)(int *archs);
	int (*install_headers)(const char *dir, unsigned flags, const char **error); /* 13.3 */
} __attribute__((may_alias));

static inline const struct nvrtc_api *nvrtc_api(const struct loaded_compiler *loaded)
{
	return (const struct nvrtc_api *)loaded->functions;
}

int nvrtc_identify(struct compiler_build *build, struct why *why);
/*
 * --use-bundled-headers=DIR writes files. This has the caller's NVRTC install the headers, and puts
 * the -I options that it stands for in its place. Does nothing where NVRTC would refuse the option.
 */
int nvrtc_install_headers(struct request *request, const struct compiler_build *build,
			  struct arena *arena, struct why *why);

#endif
