#include "client/util/python_plugin.h"

#include "client/util/process.h"

#include <stdlib.h>

bool python_plugin_is_chosen(void)
{
	const char *manager = process_variable(MANAGER_VARIABLE);

	return manager && strcmp(manager, MANAGER_NAME) == 0;
}

bool python_plugin_find(char dir[PATH_MAX])
{
	const char *home = process_home();
	char path[PATH_MAX];

	return home && path_join(path, home, "../lib/cubind/python") == 0 && realpath(path, dir);
}
