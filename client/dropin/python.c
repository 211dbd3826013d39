#include "client/dropin/python.h"

#include "client/dropin/elf.h"
#include "client/util/python_plugin.h"

#include <dlfcn.h>

static void *find(const char *name)
{
	return real_lookup(RTLD_DEFAULT, &(struct symbol){ name, NULL });
}

/* These are all in Python's stable ABI. */
void python_extend_path(void)
{
	void *(*get)(const char *name) = find("PySys_GetObject");
	void *(*decode)(const char *path) = find("PyUnicode_DecodeFSDefault");
	int (*contains)(void *list, void *item) = find("PySequence_Contains");
	int (*append)(void *list, void *item) = find("PyList_Append");
	void (*release)(void *object) = find("Py_DecRef");
	void (*clear_error)(void) = find("PyErr_Clear");
	char dir[PATH_MAX];

	if (!get || !decode || !contains || !append || !release || !clear_error ||
	    !python_plugin_is_chosen() || !python_plugin_find(dir))
		return;
	void *path = get("path"), *entry = decode(dir);
	if (path && entry && contains(path, entry) == 0)
		append(path, entry);
	release(entry);
	clear_error();
}
