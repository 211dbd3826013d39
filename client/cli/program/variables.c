#include "client/cli/program/variables.h"

#include "compiler/compiler.h"

#include <string.h>

/* A pattern may end in "*". */
static bool is_among(const char *variable, const char *const *patterns)
{
	for (; patterns && *patterns; patterns++) {
		size_t len = strcspn(*patterns, "*");
		if (strncmp(variable, *patterns, len) == 0 &&
		    ((*patterns)[len] || variable[len] == '='))
			return true;
	}
	return false;
}

bool variable_is_search_path(const char *variable)
{
	static const char *const names[] = { "LD_LIBRARY_PATH", "LIBRARY_PATH",	      "CPATH",
					     "C_INCLUDE_PATH",	"CPLUS_INCLUDE_PATH", NULL };

	return is_among(variable, names);
}

/* The programs run one another, so what any of them reads is keyed for all. */
bool variable_is_keyed(const char *variable)
{
	static const char *const loader[] = { "LD_PRELOAD", "LD_AUDIT", NULL };
	bool keyed = variable_is_search_path(variable) || is_among(variable, loader) ||
		     is_among(variable, compiler_common_variables);

	for (const struct compiler *const *each = client_compilers; !keyed && *each; each++)
		keyed = is_among(variable, (*each)->variables);
	return keyed;
}
