/* Binds a compiler's entry points. */
#include "compiler/run.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

struct binder {
	const struct compiler *compiler;
	void *library;
	char soname[32]; /* which is also its symbols' version, if they have one */
};

/* The drop-in, if it is in this process, answers dlsym with a way back to the cache. */
extern void *cubind_dropin_unwrap(void *function) __attribute__((weak));

static bool bind_symbol(const struct binder *binder, void *function, const char *name)
{
	char old[80];
	void *found = dlvsym(binder->library, name, binder->soname);

	if (!found && binder->compiler->old_suffix) {
		snprintf(old, sizeof(old), "__%s%s", name, binder->compiler->old_suffix);
		found = dlvsym(binder->library, old, binder->soname);
	}
	if (!found)
		found = dlsym(binder->library, name);
	if (found && cubind_dropin_unwrap)
		found = cubind_dropin_unwrap(found);
	memcpy(function, &found, sizeof(found));
	return found != NULL;
}

/* Returns the name of a function that is required and missing; or NULL. */
static const char *bind_all(const struct binder *binder, struct loaded_compiler *loaded)
{
	const struct compiler *compiler = binder->compiler;
	int (*version)(int *major, int *minor);
	char size_name[64];

	for (size_t i = 0; i < FUNCTIONS_MAX && compiler->functions[i]; i++)
		if (!bind_symbol(binder, &loaded->functions[i], compiler->functions[i]) &&
		    i < compiler->required)
			return compiler->functions[i];
	for (int part = 0; part < PART_COUNT; part++) {
		if (!compiler->getters[part])
			continue;
		snprintf(size_name, sizeof(size_name), "%sSize", compiler->getters[part]);
		bind_symbol(binder, &loaded->parts[part].size, size_name);
		bind_symbol(binder, &loaded->parts[part].copy, compiler->getters[part]);
	}
	if (bind_symbol(binder, &version, compiler->version))
		version(&loaded->major, &loaded->minor);
	return bind_symbol(binder, &loaded->destroy, compiler->destroy) ? NULL : compiler->destroy;
}

bool compiler_load_companion(const struct compiler_build *build)
{
	return !build->companion[0] || dlopen(build->companion, RTLD_NOW | RTLD_LOCAL);
}

int compiler_load(struct loaded_compiler *loaded, const struct compiler_build *build,
		  struct why *why)
{
	const struct compiler *compiler = build->compiler;
	struct binder binder = { .compiler = compiler };

	*loaded = (struct loaded_compiler){ .compiler = compiler, .major = build->major };
	snprintf(binder.soname, sizeof(binder.soname), "%s.so.%d", compiler->library, build->major);
	if (compiler_load_companion(build))
		binder.library = dlopen(build->library, RTLD_NOW | RTLD_LOCAL);
	if (!binder.library)
		why_set(why, 0, "cannot load %s: %s", compiler->title, dlerror());
	/* After chroot, or with no free descriptor, the program's own copy needs no file. */
	if (!binder.library && compiler_is_mapped(build, false))
		binder.library = dlopen(binder.soname, RTLD_NOW | RTLD_NOLOAD);
	if (!binder.library)
		return -ELIBBAD;

	const char *missing = bind_all(&binder, loaded);
	dlerror();
	if (missing)
		return why_set(why, -ELIBBAD, "%s has no %s", build->library, missing);
	if (build->companion[0] && (loaded->major != build->major || loaded->minor != build->minor))
		return why_set(why, -ELIBBAD, "%s is %s %d.%d, but beside it is %s", build->library,
			       compiler->title, loaded->major, loaded->minor, build->companion);
	return 0;
}
