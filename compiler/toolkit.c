#include "compiler/toolkit.h"

#include "proto/location.h"
#include "proto/util/path.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__aarch64__)
#define MULTIARCH "aarch64-linux-gnu"
#else
#define MULTIARCH "x86_64-linux-gnu"
#endif

#define MAJOR_MIN 12
#define MAJOR_MAX 19

/* Where libraries lie below a root. A CUDA 13 wheel shares one directory; 12 has one each. */
static const char *const library_dirs[] = {
	"lib64",
	"lib",
	".",
	"lib/" MULTIARCH,
	"targets/*/lib",
	"{.,nvidia,{.,local}/lib/python3*/*-packages/nvidia}/cu1[0-9]/lib",
	"{.,nvidia,{.,local}/lib/python3*/*-packages/nvidia}/{cuda_*,nvfatbin}/lib",
};

/* ENOMEM or EMFILE if this search may have passed over what it should have found. */
static _Thread_local int starved;

static int note_glob_error(const char *path, int error)
{
	(void)path;
	if (error == EMFILE || error == ENFILE)
		starved = error;
	return 0;
}

/* Finds the match of a pattern below a literal directory that has the highest version. */
static bool match_below(const char *dir, const char *pattern, char path[PATH_MAX])
{
	SCOPED(buf) whole = { 0 };
	glob_t matches = { 0 };
	const char *best = NULL;

	for (; *dir; dir++) {
		if (strchr("*?[]{},\\", *dir))
			buf_append_text(&whole, "\\");
		buf_append(&whole, dir, 1);
	}
	buf_printf(&whole, "/%s", pattern);
	int r = buf_text(&whole) ? glob(buf_text(&whole), GLOB_BRACE, note_glob_error, &matches)
				 : GLOB_NOSPACE;
	if (r == GLOB_NOSPACE)
		starved = ENOMEM;
	if (r == 0)
		for (size_t i = 0; i < matches.gl_pathc; i++)
			if (!best || strverscmp(matches.gl_pathv[i], best) > 0)
				best = matches.gl_pathv[i];
	bool found = best && realpath(best, path);
	globfree(&matches);
	return found;
}

struct library_search {
	const char *name; /* a pattern */
	bool (*accept)(const char *path); /* NULL takes any */
	char *path; /* PATH_MAX bytes, for what is found */
};

static bool search_root(const char *root, const struct library_search *search)
{
	char pattern[256];

	for (size_t i = 0; root && *root && i < COUNT_OF(library_dirs); i++) {
		snprintf(pattern, sizeof(pattern), "%s/%s", library_dirs[i], search->name);
		if (match_below(root, pattern, search->path) &&
		    (!search->accept || search->accept(search->path)))
			return true;
	}
	return false;
}

/* With `program`, the list is of bin directories, and the root is the one above that program. */
static bool search_list(const char *list, const char *program, const struct library_search *search)
{
	char root[PATH_MAX], file[PATH_MAX];

	while (list && *list) {
		size_t len = strcspn(list, ":");
		snprintf(root, sizeof(root), "%.*s", (int)len, list);
		list += len + (list[len] == ':');
		if (root[0] != '/')
			continue;
		if (program) {
			if (path_join(file, root, program) < 0 || access(file, X_OK) < 0)
				continue;
			path_strip_last(root);
		}
		if (search_root(root, search))
			return true;
	}
	return false;
}

/* `make` fetches wheels into build/toolkit; and the Python package lies among wheels. */
static bool search_near(const char *home, const struct library_search *search)
{
	static const char *const near[] = { "../toolkit", "../nvidia", "../../nvidia" };
	char root[PATH_MAX];

	for (size_t i = 0; home && i < COUNT_OF(near); i++)
		if (path_join(root, home, near[i]) == 0 && search_root(root, search))
			return true;
	return false;
}

static bool search_everywhere(const char *home, const struct library_search *search)
{
	struct library_search any = { .name = search->name, .path = search->path };
	const char *user = secure_getenv("HOME");
	char root[PATH_MAX];

	/* What the user has named is never passed over. */
	return search_root(secure_getenv("CUDA_HOME"), &any) ||
	       search_root(secure_getenv("CUDA_PATH"), &any) ||
	       search_root(secure_getenv("CONDA_PREFIX"), search) ||
	       search_root(secure_getenv("VIRTUAL_ENV"), search) ||
	       search_list(secure_getenv("LD_LIBRARY_PATH"), NULL, search) ||
	       search_near(home, search) ||
	       search_list("/usr/local/cuda:/opt/cuda", NULL, search) ||
	       search_list(secure_getenv("PATH"), "nvcc", search) ||
	       (match_below("/usr/local", "cuda-1[2-9]*", root) && search_root(root, search)) ||
	       search_list(secure_getenv("PYTHONPATH"), NULL, search) ||
	       search_list(secure_getenv("PATH"), "python3", search) ||
	       (user && path_join(root, user, ".local") == 0 && search_root(root, search)) ||
	       search_root("/usr", search);
}

bool toolkit_search_library(const char *name, const char *home, char path[PATH_MAX])
{
	struct library_search search = { .name = name };

	search.path = path;
	return search_everywhere(home, &search);
}

static bool match_beside(const struct toolkit *toolkit, const char *pattern, char path[PATH_MAX])
{
	char dir[PATH_MAX];

	memcpy(dir, toolkit->builds->library, sizeof(dir));
	path_strip_last(dir);
	return match_below(dir, pattern, path);
}

bool toolkit_find_library(const struct toolkit *toolkit, const char *name, char path[PATH_MAX])
{
	static const char *const dirs[] = { ".", "../targets/*/lib",
					    "../../{nv*,cuda_runtime}/lib" };
	char pattern[PATH_MAX];

	for (size_t i = 0; i < COUNT_OF(dirs); i++)
		if (path_join(pattern, dirs[i], name) == 0 && match_beside(toolkit, pattern, path))
			return true;
	return false;
}

/* Each directory is known by a header in it, so that an unrelated include/ is not taken. */
static int find_includes(struct toolkit *toolkit)
{
	static const char *const landmarks[] = {
		"{..,../..,../targets/*,../../cuda_runtime}/include/cuda_fp16.h",
		"{..,../..,../targets/*,../../cuda_cccl}/include/{cccl,.}/cub",
		"{..,../..,../targets/*,../../cuda_nvcc}/include/crt",
	};
	char dir[PATH_MAX];

	for (size_t i = 0; i < COUNT_OF(landmarks); i++) {
		if (!match_beside(toolkit, landmarks[i], dir))
			continue;
		path_strip_last(dir);

		bool repeat = false;
		for (size_t j = 0; j < toolkit->include_count; j++)
			repeat |= strcmp(toolkit->include_options[j] + 2, dir) == 0;
		if (repeat)
			continue;
		if (asprintf(&toolkit->include_options[toolkit->include_count], "-I%s", dir) < 0)
			return -ENOMEM;
		toolkit->include_count++;
	}
	return 0;
}

static bool is_cacheable(const char *path)
{
	struct compiler_build build;
	struct why ignored;

	return compiler_identify(&build, compilers[0], path, &ignored) == 0 && !build.unidentified;
}

static int locate_first(const char *where, const char *home, char path[PATH_MAX], struct why *why)
{
	const struct compiler *first = compilers[0];
	char name[64];

	snprintf(name, sizeof(name), "%s.so.1[2-9]", first->library);
	if (!where) {
		if (search_everywhere(home, &(struct library_search){ name, is_cacheable, path }) ||
		    toolkit_search_library(name, home, path))
			return 0;
		return why_set(why, -ENOENT,
			       "no %s of CUDA 12 or later was found; set CUDA_HOME, or run "
			       "`pip install 'cuda-toolkit[nvrtc,nvjitlink,cudart,cccl]'`",
			       first->title);
	}
	if (search_root(where, &(struct library_search){ name, NULL, path }))
		return 0;
	if (!text_starts_with(basename(where), first->library))
		return why_set(why, -ENOENT, "the toolkit %s has no %s of CUDA 12 or later", where,
			       first->library);
	snprintf(path, PATH_MAX, "%s", where);
	return 0;
}

/* Only those installed with the first: an older linker refuses its output. */
static void find_others(struct toolkit *toolkit)
{
	char path[PATH_MAX], name[64];
	struct why ignored;

	for (const struct compiler *const *each = compilers + 1; *each; each++) {
		snprintf(name, sizeof(name), "%s.so.%d", (*each)->library, toolkit->builds->major);
		if (toolkit_find_library(toolkit, (*each)->location ? (*each)->location : name,
					 path) &&
		    compiler_identify(&toolkit->builds[toolkit->build_count], *each, path,
				      &ignored) == 0)
			toolkit->build_count++;
	}
}

int toolkit_find(struct toolkit **out, const char *where, const char *home, struct why *why)
{
	struct toolkit *toolkit = calloc(1, sizeof(*toolkit));
	char path[PATH_MAX];

	*out = NULL;
	if (!toolkit)
		return why_set(why, -ENOMEM, "out of memory");
	starved = 0;
	int r = locate_first(where, home, path, why);
	if (r == 0)
		r = compiler_identify(&toolkit->builds[toolkit->build_count++], compilers[0], path,
				      why);
	if (r == 0 && find_includes(toolkit) < 0)
		r = why_set(why, -ENOMEM, "out of memory");
	if (r == 0)
		find_others(toolkit);
	if (starved)
		r = why_set(why, -starved, "cannot search for a toolkit: %s", strerror(starved));
	if (r != 0) {
		toolkit_free(toolkit);
		return r;
	}
	*out = toolkit;
	return 0;
}

static bool add_loaded(struct toolkit *toolkit, const struct compiler *compiler, int major)
{
	struct compiler_build *build = &toolkit->builds[toolkit->build_count];

	*build = (struct compiler_build){ compiler, major,
					  .unidentified =
						  "is loaded, but its file cannot be found" };
	snprintf(build->library, sizeof(build->library), "%s.so.%d", compiler->library, major);
	bool loaded = dlopen(build->library, RTLD_NOW | RTLD_NOLOAD) != NULL;
	toolkit->build_count += loaded;
	return loaded;
}

struct toolkit *toolkit_of_loaded(void)
{
	struct toolkit *toolkit = calloc(1, sizeof(*toolkit));

	for (int major = MAJOR_MAX; toolkit && major >= MAJOR_MIN; major--) {
		if (!add_loaded(toolkit, compilers[0], major))
			continue;
		for (const struct compiler *const *each = compilers + 1; *each; each++)
			add_loaded(toolkit, *each, major);
		return toolkit;
	}
	free(toolkit);
	return NULL;
}

const struct compiler_build *toolkit_build(const struct toolkit *toolkit, enum request_kind kind)
{
	for (size_t i = 0; i < toolkit->build_count; i++)
		if (toolkit->builds[i].compiler == compiler_for(kind))
			return &toolkit->builds[i];
	return NULL;
}

const char *toolkit_library_with_id(const struct toolkit *toolkit, const char *id)
{
	for (size_t i = 0; i < toolkit->build_count; i++)
		if (strcmp(toolkit->builds[i].id, id) == 0)
			return toolkit->builds[i].library;
	return NULL;
}

void toolkit_free(struct toolkit *toolkit)
{
	for (size_t i = 0; toolkit && i < toolkit->include_count; i++)
		free(toolkit->include_options[i]);
	free(toolkit);
}
