#include "compiler/program.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool program_file_is_temporary(const char *path)
{
	return text_starts_with(basename(path), "tmpxft_");
}

bool program_takes_input(const struct compiler *compiler, const char *argument)
{
	const char *const *ending = compiler->program->inputs;
	const char *dot = strrchr(argument, '.');
	struct stat st;

	while (ending && *ending && !(dot && strcmp(dot, *ending) == 0))
		ending++;
	return argument[0] != '-' && (!ending || *ending) && stat(argument, &st) == 0 &&
	       S_ISREG(st.st_mode);
}

static bool has_header(const char *dir, const char *header)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, header);
	return access(path, F_OK) == 0;
}

static bool is_object(const char *input)
{
	const char *dot = strrchr(input, '.');

	return dot && (strcmp(dot, ".o") == 0 || strcmp(dot, ".a") == 0);
}

bool program_compiles(const struct compiler *compiler, char *const *arguments)
{
	const struct program *program = compiler->program;
	struct request request = { .kind = compiler_first_kind(compiler),
				   .options = (const char *const *)arguments };
	bool mode = !program->needs_mode, header = !program->needed_header, source = header;
	struct option_use use;

	while (arguments[request.option_count])
		request.option_count++;
	for (size_t cursor = 0; option_next(&request, &cursor, &use);) {
		const char *argument = arguments[use.first];
		/* A stage of an nvcc that runs untouched is left so too. */
		if (use.role == OPTION_UNTOUCHED || program_file_is_temporary(argument))
			return false;
		mode |= use.role == OPTION_MODE || (use.role == OPTION_RELOCATABLE && !use.value);
		if (!header && use.role == OPTION_INCLUDE_DIR && use.value)
			header = has_header(use.value, program->needed_header);
		if (!source && use.role == OPTION_OTHER)
			source = strcmp(argument, "-") == 0 ||
				 (!is_object(argument) && program_takes_input(compiler, argument));
	}
	return mode && header && source && request.option_count;
}
