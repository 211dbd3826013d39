#include "client/dropin/route.h"

#include "client/dropin/shadow.h"
#include "client/util/process.h"
#include "client/cache/run_log.h"
#include "proto/util/units.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

/* One for each of bound_stubs. Added under process_lock, and never changed. */
static struct binding bindings[BOUND_STUBS];
static _Atomic size_t binding_count;

/*
 * Settled once, as a handle must not pass between a stub and a real function. While `cubinctl run`
 * is counting, we stay in place to tell it what went through.
 */
static bool switched_off(void)
{
	static atomic_int state;

	if (!state) {
		bool off = parse_switch(process_variable("CUBIND_DISABLE")) &&
			   !process_variable(TALLY_VARIABLE);
		atomic_compare_exchange_strong(&state, &(int){ 0 }, off ? -1 : 1);
	}
	return state < 0;
}

static bool leaves_alone(const struct symbol *symbol)
{
	return switched_off() || !process_selects(frontend_of_symbol(symbol->name)->compiler);
}

static size_t stub_index(const void *address, const void *stubs)
{
	return ((uintptr_t)address - (uintptr_t)stubs) / STUB_SIZE;
}

static struct symbol linked_symbol(size_t index)
{
	const char *version = linked_symbols[index].version;

	return (struct symbol){ linked_symbols[index].name,
				strcmp(version, "CUBIND_DROPIN_1") ? version : NULL };
}

void *route_unwrap(void *address, const void *caller)
{
	size_t bound = stub_index(address, bound_stubs), linked = stub_index(address, linked_stubs);

	if (bound < binding_count)
		return bindings[bound].real;
	if (linked >= linked_count)
		return address;
	struct symbol symbol = linked_symbol(linked);
	void *real = library_resolve(&symbol, caller);
	return real ? real : address;
}

static void *wrap(void *real, const struct function *function)
{
	struct library *library = library_at(real);
	size_t index = 0;

	if (!library)
		return real;
	process_lock();
	while (index < binding_count && bindings[index].real != real)
		index++;
	if (index == binding_count && index < BOUND_STUBS) {
		bindings[index] = (struct binding){ function, library, real };
		binding_count++;
	}
	process_unlock();
	if (index < BOUND_STUBS)
		return bound_stubs[index];
	library->exposed = true;
	return real;
}

static void *look_up(void *handle, const struct symbol *symbol, const void *caller)
{
	if (handle == RTLD_DEFAULT)
		return scope_default(symbol, caller);
	if (handle == RTLD_NEXT)
		return scope_next(symbol, caller);
	void *found = real_lookup(handle, symbol);
	/* The program's own handle, searched with a version. */
	return stub_index(found, linked_stubs) < linked_count ? real_lookup(RTLD_NEXT, symbol)
							      : found;
}

bool route_lookup(struct call *call, const struct symbol *symbol)
{
	const struct function *function = function_named(symbol->name);
	int saved_errno = errno;

	if (!function || (!symbol->version && (leaves_alone(symbol) || !library_any_loaded())))
		return false;
	void *found = look_up(call->args[0], symbol, call->caller);
	if (found) {
		found = leaves_alone(symbol) ? found : wrap(found, function);
		dlerror();
	} else if (symbol->version) {
		/* libc might find our stub. This fails in its place, and sets dlerror. */
		real_lookup(RTLD_NEXT, &(struct symbol){ symbol->name, "none" });
	}
	errno = saved_errno;
	call->result.pointer = found;
	return found || symbol->version;
}

static struct shadow *find_shadow(const struct function *function, const struct call *call)
{
	struct shadow *shadow = NULL;

	if (function->place == HANDLE_FIRST)
		return shadow_find(call->args[0]);
	if (function->place == HANDLE_POINTED_TO && call->args[0])
		return shadow_find(*(void **)call->args[0]);
	for (size_t i = 0;
	     function->place == HANDLE_ANYWHERE && !shadow && i < COUNT_OF(call->args); i++)
		shadow = shadow_find(call->args[i]);
	return shadow;
}

/* A thread that was cancelled in the midst of a request would leave it half made. */
static void *dispatch(const struct binding *binding, struct call *call, struct shadow *shadow)
{
	int saved_errno = errno, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	void *next = binding->function->handle(binding, call, shadow);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return next;
}

void *route_bound(struct call *call)
{
	const struct binding *binding = &bindings[stub_index(call->stub, bound_stubs)];

	return dispatch(binding, call, find_shadow(binding->function, call));
}

void *route_linked(struct call *call)
{
	struct symbol symbol = linked_symbol(stub_index(call->stub, linked_stubs));
	struct binding binding = { .function = function_named(symbol.name) };
	struct shadow *shadow = find_shadow(binding.function, call);

	/* A handle stays with the library that made it. */
	if (shadow) {
		binding.library = shadow->library;
		binding.real = elf_function(shadow->library->image, symbol.name);
	}
	if (!binding.real) {
		binding.real = library_resolve(&symbol, call->caller);
		binding.library =
			binding.real && !leaves_alone(&symbol) ? library_at(binding.real) : NULL;
	}
	/* The program was linked against a later release than it has loaded. */
	if (!binding.real)
		return call_return(call, frontend_of_symbol(symbol.name)->internal_error);
	return binding.library ? dispatch(&binding, call, shadow) : binding.real;
}
