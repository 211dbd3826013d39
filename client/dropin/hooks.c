/*
 * dlsym, dlvsym, dladdr and fopen. Every call that has nothing to do with a compiler goes on to
 * libc as it came. Until then, the rule in elf.h holds here too.
 */
#include "client/dropin/driver_cache.h"
#include "client/dropin/function.h"
#include "client/dropin/python.h"
#include "client/dropin/route.h"

static bool answer(struct call *call, const char *version)
{
	const char *name = call->args[1];

	if (!name)
		return false;
	/*
	 * A library that is preloaded before us and hooks dlsym looks for the real one by glibc's
	 * version or handle, which would pass over ours. It gets ours, which calls the real one.
	 */
	if ((names_equal(name, "dlsym") || names_equal(name, "dlvsym")) &&
	    elf_precedes_self(call->caller)) {
		call->result.pointer = elf_function(elf_self(), name);
		return true;
	}
	python_note_lookup(name);
	return frontend_of_symbol(name) && route_lookup(call, &(struct symbol){ name, version });
}

void *route_dlsym(struct call *call)
{
	return answer(call, NULL) ? NULL : next_dlsym();
}

void *route_dlvsym(struct call *call)
{
	return answer(call, call->args[2]) ? NULL : next_dlvsym();
}

/* Programs ask where a compiler's function lies, to find the toolkit around it. */
static void unwrap_argument(struct call *call)
{
	uintptr_t address = (uintptr_t)call->args[0];

	if (address >= (uintptr_t)bound_stubs && address < (uintptr_t)linked_stubs[linked_count])
		call->args[0] = route_unwrap(call->args[0], call->caller);
}

void *route_dladdr(struct call *call)
{
	static void *_Atomic cache;

	unwrap_argument(call);
	return elf_next_cached(&cache, "dladdr");
}

void *route_dladdr1(struct call *call)
{
	static void *_Atomic cache;

	unwrap_argument(call);
	return elf_next_cached(&cache, "dladdr1");
}

/* Where the name of one of the driver's files begins: "3/f/" and hex digits; or NULL. */
static const char *name_in_drivers_cache(const char *path)
{
	const char *name = path, *end = path;

	for (; *end; end++)
		if ((*end < '0' || *end > '9') && (*end < 'a' || *end > 'f'))
			name = end + 1;
	bool fits = end - name > 8 && name - path >= 5 && name[-1] == '/' && name[-3] == '/' &&
		    name[-5] == '/';
	return fits ? name - 4 : NULL;
}

static void *open_file(const struct call *call, void *_Atomic *cache, const char *function)
{
	const char *path = call->args[0], *mode = call->args[1];
	const char *name = path && mode && mode[0] == 'r' ? name_in_drivers_cache(path) : NULL;

	if (name)
		driver_cache_before_open(path, name);
	return elf_next_cached(cache, function);
}

void *route_fopen(struct call *call)
{
	static void *_Atomic cache;

	return open_file(call, &cache, "fopen");
}

void *route_fopen64(struct call *call)
{
	static void *_Atomic cache;

	return open_file(call, &cache, "fopen64");
}
