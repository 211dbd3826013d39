/* What the drop-in exports besides its stubs. */
#include "client/dropin/adapter.h"
#include "client/dropin/programs.h"
#include "client/dropin/python.h"
#include "client/dropin/route.h"
#include "client/dropin/service.h"
#include "proto/util/clock.h"

const char *__asan_default_options(void);
void *cubind_dropin_unwrap(void *function);

/* Without this, a program built with AddressSanitizer exits when any library is preloaded. */
__attribute__((weak)) const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

/* libcubind calls the compiler itself only when the cache has refused, and counts that itself. */
void *cubind_dropin_unwrap(void *function)
{
	return route_unwrap(function, __builtin_return_address(0));
}

/* It is here as nothing refers to it, so it would not be taken from the archive. */
__attribute__((constructor)) static void on_load(int argc, char **argv)
{
	cubind_adapter_started_us = wall_clock_us();
	python_drop_manager_variable();
	if (argc > 1)
		programs_catch(argv);
	if (argc > 0)
		service_notice(argv);
}
