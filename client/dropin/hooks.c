/*
 * dlsym, dlvsym and dladdr. Every call that has nothing to do with a compiler goes on to libc as
 * it came. Until then, the rule in elf.h holds here too.
 */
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
