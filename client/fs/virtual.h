/*
 * Virtual paths. The worker sees "/cubind/N/_/_/_/_/_/_/_/_" in place of the working directory
 * (N = 0), the source's directory and each include directory, so that where a tree lies is not in
 * the key. The padding is there because NVRTC folds ".." as text when it decides that it has seen
 * a header: without it, "../cfg.h" above two roots would be taken for one file.
 */
#ifndef CUBIND_CLIENT_FS_VIRTUAL_H
#define CUBIND_CLIENT_FS_VIRTUAL_H

#include "compiler/identify.h"
#include "proto/util/arena.h"
#include "proto/request.h"

/* Roots and the real texts that they stand for. With no roots, paths are real. */
struct paths {
	struct span *roots; /* without trailing slashes; roots[0], the working directory, is lazy */
	size_t root_count;
	const char *digest; /* replaced at the start of the program's base name; or NULL */
	struct arena *arena;
};

enum path_mode {
	PATHS_VIRTUAL,
	PATHS_REAL, /* the working directory too */
	PATHS_AS_GIVEN, /* only the working directory and a generated name are virtual */
};

/*
 * Makes the canonical request from the caller's. Paths are real in any mode if the
 * options need them. All is allocated in the arena. Returns 0 or -ENOMEM.
 */
int paths_virtualize(struct paths *paths, struct request *canonical, const struct request *request,
		     const struct compiler_build *build, enum path_mode mode, struct arena *arena);

/* Returns 0; -EXDEV if the path climbs out of the padding, and needs real paths; or -errno. */
int paths_to_real(struct paths *paths, const char *path, char real[PATH_MAX]);

/* Puts real paths in place of virtual ones. Gives `log` if it has none, or the arena fails. */
struct span paths_restore_log(struct paths *paths, struct span log);

#endif
