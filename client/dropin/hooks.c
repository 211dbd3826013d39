/*
 * dlsym, dlvsym and dladdr. Every call that has nothing to do with a compiler goes on to libc as
 * it came. Until then, the rule in image.h holds here too.
 */
#include "client/dropin/hooks.h"

#include "client/dropin/image.h"
#include "client/dropin/route.h"

#include <stdatomic.h>

static void *next_function(void *_Atomic *cache, const char *name)
{
	void *function = atomic_load_explicit(cache, memory_order_relaxed);

	if (!function) {
		function = image_next_function(name);
		atomic_store_explicit(cache, function, memory_order_relaxed);
	}
	return function;
}

static void *next_dlsym(void)
{
	static void *_Atomic cache;

	return next_function(&cache, "dlsym");
}

static void *next_dlvsym(void)
{
	static void *_Atomic cache;

	return next_function(&cache, "dlvsym");
}

void *real_lookup(void *handle, const struct symbol *symbol)
{
	void *(*by_name)(void *, const char *) = next_dlsym();
	void *(*by_version)(void *, const char *, const char *) = next_dlvsym();
	/* volatile rules out a tail call: libc must see the drop-in as the caller. */
	void *volatile found = symbol->version ? by_version(handle, symbol->name, symbol->version)
					       : by_name(handle, symbol->name);

	return found;
}

static bool is_named(const char *text, const char *name)
{
	while (*name && *text == *name)
		text++, name++;
	return *text == *name;
}

/*
 * A library that is preloaded before us and hooks dlsym looks for the real one by glibc's version
 * or handle, which would pass over ours. It gets ours, which goes on to the real one.
 */
static bool answer_other_hook(struct call *call, const char *name)
{
	if ((!is_named(name, "dlsym") && !is_named(name, "dlvsym")) ||
	    !image_precedes_self(call->caller))
		return false;
	call->result.pointer = image_function(image_self(), name);
	return true;
}

static bool answer(struct call *call, const char *version)
{
	const char *name = call->args[1];

	if (name && answer_other_hook(call, name))
		return true;
	return name && image_names_compiler(name) &&
	       route_lookup(call, &(struct symbol){ name, version });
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
	return next_function(&cache, "dladdr");
}

void *route_dladdr1(struct call *call)
{
	static void *_Atomic cache;

	unwrap_argument(call);
	return next_function(&cache, "dladdr1");
}
