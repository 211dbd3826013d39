#include "client/util/python_plugin.h"

#include "client/util/process.h"

bool python_plugin_is_chosen(void)
{
	const char *manager = process_variable(MANAGER_VARIABLE);

	return manager && strcmp(manager, MANAGER_NAME) == 0;
}

bool python_plugin_find(char dir[PATH_MAX])
{
	return process_find_installed("python", dir);
}
