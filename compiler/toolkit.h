/*
 * Finds a CUDA toolkit: the first compiler, and the others and the headers that were installed with
 * it. docs/configuration.md gives the order of the search.
 */
#ifndef CUBIND_COMPILER_TOOLKIT_H
#define CUBIND_COMPILER_TOOLKIT_H

#include "compiler/compiler.h"

#define TOOLKIT_INCLUDES_MAX 6

struct toolkit {
	struct compiler_build builds[COMPILERS_MAX]; /* the first identifies the toolkit */
	size_t build_count;
	char *include_options[TOOLKIT_INCLUDES_MAX]; /* each "-I<directory>" */
	size_t include_count;
};

/*
 * `where` is a toolkit's directory, a conda or Python environment, a directory of wheels, or
 * that compiler's library; NULL searches. `home` is the directory that cubind's own code was loaded
 * from, or NULL. Returns 0 or -errno.
 */
int toolkit_find(struct toolkit **out, const char *where, const char *home, struct why *why);
/* The compilers that this process has loaded already, which cannot be cached; or NULL. */
struct toolkit *toolkit_of_loaded(void);
void toolkit_free(struct toolkit *toolkit);

/* Its build of the compiler for that kind of request; or NULL. */
const struct compiler_build *toolkit_build(const struct toolkit *toolkit, enum request_kind kind);
/* The path of its build with that id; or NULL. */
const char *toolkit_library_with_id(const struct toolkit *toolkit, const char *id);

/* Finds a file, such as "libcudadevrt.a", among the toolkit's libraries. `name` is a pattern. */
bool toolkit_find_library(const struct toolkit *toolkit, const char *name, char path[PATH_MAX]);

/* The same, in every place where toolkit_find searches. */
bool toolkit_search_library(const char *name, const char *home, char path[PATH_MAX]);

#endif
