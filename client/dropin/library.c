#include "client/dropin/library.h"

#include "client/util/process.h"
#include "compiler/run.h"
#include "proto/util/path.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct library_identity {
	int status;
	struct compiler_build build;
	struct why why;
};

/* Only grows, at the front, so readers need no lock. */
static struct library *_Atomic libraries;

static bool is_compiler(const struct link_map *image, void *unused)
{
	(void)unused;
	return frontend_of_soname(elf_soname(image));
}

bool library_any_loaded(void)
{
	return scope_search(is_compiler, NULL) != NULL;
}

static struct library *find_known(const struct link_map *image)
{
	struct library *library = libraries;

	while (library && library->image != image)
		library = library->next;
	return library;
}

static struct library *add_library(const struct link_map *image)
{
	struct library *library = calloc(1, sizeof(*library));
	void *handle = dlopen(image->l_name, RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *opened = NULL;

	/* It is another object if the program's lies in a namespace of its own. */
	if (!library || !handle || dlinfo(handle, RTLD_DI_LINKMAP, &opened) || opened != image) {
		free(library);
		return NULL;
	}
	library->image = image;
	library->handle = handle;
	library->frontend = frontend_of_soname(elf_soname(image));
	process_lock();
	struct library *known = find_known(image);
	if (!known) {
		library->next = libraries;
		libraries = library;
	}
	process_unlock();
	if (known)
		free(library);
	return known ? known : library;
}

struct library *library_at(const void *address)
{
	const struct link_map *image = scope_image_at(address);

	if (!image || !is_compiler(image, NULL))
		return NULL;
	struct library *library = find_known(image);
	return library ? library : add_library(image);
}

struct candidates {
	const struct symbol *symbol;
	size_t count;
	void *first;
};

static bool count_candidate(const struct link_map *image, void *context)
{
	struct candidates *candidates = context;
	const char *soname = elf_soname(image);

	/* A renamed copy has the symbol's version too, but not as its name. */
	if (!frontend_of_soname(soname))
		return false;
	void *function = elf_function(image, candidates->symbol->name);
	candidates->count += function != NULL;
	if (!candidates->first && candidates->symbol->version &&
	    strcmp(soname, candidates->symbol->version) == 0)
		candidates->first = function;
	return false;
}

void *library_resolve(const struct symbol *symbol, const void *caller)
{
	struct candidates candidates = { .symbol = symbol };

	scope_search(count_candidate, &candidates);
	if (candidates.count == 1 && candidates.first)
		return candidates.first;
	void *found = scope_default(symbol, caller);
	dlerror();
	/* After a tail call, or through a pointer, the caller is not the object that was linked. */
	for (struct library *each = libraries; !found && !candidates.first && each;
	     each = each->next)
		found = real_lookup(each->handle, symbol);
	return found ? found : candidates.first;
}

static bool has_soname(const struct link_map *image, void *soname)
{
	return strcmp(elf_soname(image), soname) == 0;
}

static int identify(const struct library *library, struct compiler_build *build, struct why *why)
{
	const char *path = library->image->l_name, *slash = strrchr(path, '/');
	char origin[PATH_MAX], joined[PATH_MAX];

	/* A relative name is as of the time of loading, and so is the loader's $ORIGIN. */
	if (path[0] != '/' && dlinfo(library->handle, RTLD_DI_ORIGIN, origin) == 0 &&
	    path_join(joined, origin, slash ? slash + 1 : path) == 0)
		path = joined;
	int r = compiler_identify(build, library->frontend->compiler, path, why);
	if (r < 0)
		return r;
	if (build->major < library->frontend->oldest_major)
		return why_set(why, -ENOTSUP, "%s is not of CUDA %d or later", path,
			       library->frontend->oldest_major);

	if (build->unidentified)
		return 0;

	/* It would use a companion that is loaded already, whichever lies beside it. */
	char *companion = strrchr(build->companion, '/');
	bool with_companion = companion && scope_search(has_soname, companion + 1);
	process_lock();
	bool mapped = compiler_is_mapped(build, with_companion);
	process_unlock();
	if (!mapped)
		return why_set(why, -ESTALE, "%s is not the build that is loaded", path);

	/* The compile that we are to spare would load it; a later one may reach no file. */
	if (!with_companion && !compiler_load_companion(build))
		dlerror();
	return 0;
}

/* NULL, with the reason, after a failure that may pass. */
static const struct library_identity *get_identity(struct library *library, struct why *why)
{
	struct library_identity *known = library->identity;
	struct library_identity *identity = known ? NULL : malloc(sizeof(*identity));

	if (!identity) {
		if (!known)
			why_set(why, 0, "out of memory");
		return known;
	}
	int r = identity->status = identify(library, &identity->build, &identity->why);
	if (r == -EMFILE || r == -ENFILE || r == -ENOMEM)
		*why = identity->why;
	else if (atomic_compare_exchange_strong(&library->identity, &known, identity))
		return identity;
	free(identity);
	return known;
}

static bool needs_compiler(const struct link_map *image)
{
	const char *needed;

	for (size_t cursor = 0; (needed = elf_next_needed(image, &cursor));)
		if (frontend_of_soname(needed))
			return true;
	return false;
}

struct import_check {
	const struct library *library;
	struct why *why;
};

/* Such a call would reach the library unseen, perhaps with a handle that has not done its work. */
static bool imports_unknown(const struct link_map *image, void *context)
{
	const struct import_check *check = context;
	const char *name;

	if (!needs_compiler(image))
		return false;
	for (size_t cursor = 0; (name = elf_next_import(image, &cursor));) {
		if (function_named(name) && elf_function(check->library->image, name) &&
		    !elf_function(elf_self(), name)) {
			why_set(check->why, 0, "%s is linked to %s, which cubind does not know",
				image->l_name[0] ? image->l_name : "the program", name);
			return true;
		}
	}
	return false;
}

const struct compiler_build *library_build(struct library *library, struct refusal *refusal)
{
	const struct library_identity *identity = get_identity(library, &refusal->why);

	refusal->bypass = BYPASS_TOOLKIT;
	if (identity && identity->status < 0)
		refusal->why = identity->why;
	if (!identity || identity->status < 0)
		return NULL;
	refusal->bypass = BYPASS_API;
	if (library->exposed) {
		why_set(&refusal->why, 0,
			"the program has looked up private or too many compiler functions");
		return NULL;
	}
	struct import_check check = { library, &refusal->why };
	unsigned long long loads = scope_load_count();
	if (loads != library->checked_loads && scope_search(imports_unknown, &check))
		return NULL;
	library->checked_loads = loads;
	return &identity->build;
}
