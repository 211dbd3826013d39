#include "client/dropin/python.h"

#include "client/dropin/elf.h"
#include "client/util/process.h"
#include "compiler/adapters.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* It leaves sys.path as it is. */
static const char bootstrap[] =
	"import importlib.util, os, sys\n"
	"if 'cubind_adapters' not in sys.modules:\n"
	"    path = os.path.join(os.fsdecode(package), '__init__.py')\n"
	"    spec = importlib.util.spec_from_file_location('cubind_adapters', path)\n"
	"    module = importlib.util.module_from_spec(spec)\n"
	"    spec.loader.exec_module(module)\n"
	"    sys.modules['cubind_adapters'] = module\n"
	"sys.modules['cubind_adapters'].attach(name)\n";

static void *find(const char *name)
{
	return real_lookup(RTLD_DEFAULT, &(struct symbol){ name, NULL });
}

/* These are all in Python's stable ABI. A failure leaves the framework to work alone. */
static void attach(const char *name)
{
	int (*lock)(void) = find("PyGILState_Ensure");
	void (*unlock)(int state) = find("PyGILState_Release");
	void *(*import)(const char *name) = find("PyImport_ImportModule");
	void *(*call)(void *object, const char *method, const char *format, ...) =
		find("PyObject_CallMethod");
	void (*release)(void *object) = find("Py_DecRef");
	void (*clear_error)(void) = find("PyErr_Clear");
	char package[PATH_MAX];

	if (!lock || !unlock || !import || !call || !release || !clear_error ||
	    !process_find_installed(ADAPTER_PACKAGE, package))
		return;
	int state = lock();
	void *builtins = import("builtins");
	if (builtins)
		release(call(builtins, "exec", "s{syss}", bootstrap, "package", package, "name",
			     name));
	release(builtins);
	clear_error();
	unlock(state);
}

/* Until an extension module is loaded this may be any program, and libc may not be ready. */
__attribute__((no_sanitize("address", "thread", "undefined"))) void
python_note_lookup(const char *symbol)
{
	static atomic_bool is_python, attached[ADAPTERS_MAX];
	const char *prefix = "PyInit_";

	for (const char *at = symbol; *prefix && *prefix == *at; at++)
		prefix++;
	if (*prefix && !is_python)
		return;
	int saved_errno = errno;
	if (!is_python)
		process_load_adapters();
	is_python = true;
	for (size_t i = 0; adapter_at(i); i++)
		if (strcmp(symbol, adapter_symbol(i)) == 0 && process_selects(adapter_at(i)) &&
		    !atomic_exchange(&attached[i], true))
			attach(adapter_at(i)->name);
	errno = saved_errno;
}

/* It names a module that a child with another PYTHONPATH could not import. */
void python_drop_manager_variable(void)
{
	const char *manager = getenv("TRITON_CACHE_MANAGER");

	if (manager && strcmp(manager, "cubind_triton:Manager") == 0)
		unsetenv("TRITON_CACHE_MANAGER");
}
