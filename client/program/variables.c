#include "client/program/variables.h"

#include "compiler/compiler.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A pattern may end in "*". */
static bool is_among(const char *variable, const char *const *patterns)
{
	for (; patterns && *patterns; patterns++) {
		size_t len = strcspn(*patterns, "*");
		if (strncmp(variable, *patterns, len) == 0 &&
		    ((*patterns)[len] || variable[len] == '=' || !variable[len]))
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

const char *const message_variables[] = { "LANG",	 "LANGUAGE",  "LC_ALL",	  "LC_CTYPE",
					  "LC_MESSAGES", "LOCPATH",   "NLSPATH",  "OUTPUT_CHARSET",
					  "COLUMNS",	 "NOCOLOR",   "NO_COLOR", "GCC_COLORS",
					  "GCC_URLS",	 "TERM_URLS", NULL };

static const char *const loader[] = { "LD_PRELOAD", "LD_AUDIT", NULL };

/* The programs run one another, so what any of them reads is keyed for all. */
bool variable_is_keyed(const char *variable)
{
	bool keyed = variable_is_search_path(variable) || is_among(variable, loader) ||
		     is_among(variable, compiler_common_variables);

	for (const struct compiler *const *each = client_compilers; !keyed && *each; each++)
		keyed = is_among(variable, (*each)->variables);
	return keyed && !is_among(variable, (const char *const[]){ "NVCC_THREADS", NULL });
}

bool variable_may_be_secret(const char *variable)
{
	/* The last three are part of a command line, which a record has anyway. */
	static const char *const plain[] = { "PATH",
					     "PWD",
					     "TMPDIR",
					     "CUBIND_REAL_PATHS",
					     "NVCC_CCBIN",
					     "NVCC_PREPEND_FLAGS",
					     "NVCC_APPEND_FLAGS",
					     NULL };

	return !variable_is_search_path(variable) && !is_among(variable, loader) &&
	       !is_among(variable, message_variables) && !is_among(variable, plain);
}

bool variable_is_recorded(const char *variable)
{
	return variable_is_keyed(variable) || !variable_may_be_secret(variable);
}

bool variable_is_stable(const char *variable)
{
	static const char *const shells[] = {
		"_",	     "PWD",	     "OLDPWD",	      "SHLVL",		"TMPDIR",
		"SSH_*",     "TMUX*",	     "XDG_SESSION_*", "MFLAGS",		"MAKEFLAGS",
		"MAKELEVEL", "NVCC_THREADS", "INVOCATION_ID", "JOURNAL_STREAM", "CUBIND_*",
		NULL
	};
	static const char *const pods[] = { "HOSTNAME",
					    "KUBERNETES_*",
					    "POD_NAME",
					    "POD_IP",
					    "POD_UID",
					    "NODE_NAME",
					    "NVIDIA_VISIBLE_DEVICES",
					    "CUDA_VISIBLE_DEVICES",
					    "CUDA_CACHE_PATH",
					    NULL };
	static const char *const ranks[] = {
		"RANK",	       "LOCAL_RANK",	 "GROUP_RANK",	      "ROLE_RANK",
		"NODE_RANK",   "WORLD_SIZE",	 "LOCAL_WORLD_SIZE",  "MASTER_ADDR",
		"MASTER_PORT", "TORCHELASTIC_*", "OMPI_COMM_WORLD_*", "PMI_*",
		"PMIX_*",      "SLURM_*",	 "SLURMD_NODENAME",   NULL
	};

	return !is_among(variable, shells) && !is_among(variable, pods) &&
	       !is_among(variable, ranks);
}

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

const char **variables_sorted(struct arena *arena, bool (*test)(const char *variable),
			      size_t *count)
{
	size_t total = 0;

	while (environ[total])
		total++;
	const char **variables = arena_array(arena, total + 1, sizeof(*variables));
	*count = 0;
	for (size_t i = 0; variables && i < total; i++)
		if (strchr(environ[i], '=') && test(environ[i]))
			variables[(*count)++] = environ[i];
	if (variables)
		qsort(variables, *count, sizeof(*variables), compare_texts);
	return variables;
}
