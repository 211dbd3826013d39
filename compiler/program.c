#include "compiler/program.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool program_file_is_temporary(const char *path)
{
	return text_starts_with(basename(path), "tmpxft_");
}

bool program_file_is_binary(struct span contents)
{
	return span_starts_with(contents, "\177ELF") || span_starts_with(contents, "!<arch>\n") ||
	       span_starts_with(contents, "gpch");
}

static bool has_ending(const char *path, const char *const *endings)
{
	const char *dot = strrchr(path, '.');

	while (dot && *endings && strcmp(dot, *endings) != 0)
		endings++;
	return dot && *endings;
}

bool program_takes_input(const struct request *request, const char *argument)
{
	const char *const *endings = compiler_for(request->kind)->program->inputs;
	struct stat st;

	if (argument[0] == '-' || stat(argument, &st) < 0 || !S_ISREG(st.st_mode))
		return false;
	return !endings || has_ending(argument, endings) ||
	       option_find(request, OPTION_LANGUAGE, NULL);
}

bool program_input_is_compiled(const struct compiler *compiler, const char *input)
{
	static const char *const endings[] = { ".o", ".a", ".ptx", ".cubin", ".fatbin", NULL };

	return !compiler->program->inputs || has_ending(input, endings);
}

static bool has_header(const char *dir, const char *header)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, header);
	return access(path, F_OK) == 0;
}

bool program_compiles(const struct compiler *compiler, char *const *arguments, bool any)
{
	const struct program *program = compiler->program;
	struct request request = { .kind = compiler_first_kind(compiler),
				   .options = (const char *const *)arguments };
	bool mode = any || !program->needs_mode, source = !program->needed_header;
	bool header = any || source, object = false, slow_link = false;
	struct option_use use;

	while (arguments[request.option_count])
		request.option_count++;
	for (size_t cursor = 0; option_next(&request, &cursor, &use);) {
		const char *argument = arguments[use.first];
		/* A stage of an nvcc that runs untouched is left so too. */
		if (use.role == OPTION_UNTOUCHED || program_file_is_temporary(argument))
			return false;
		mode |= use.role == OPTION_MODE || (use.role == OPTION_RELOCATABLE && !use.value);
		slow_link |= program->slow_link_option &&
			     strcmp(argument, program->slow_link_option) == 0;
		object |= argument[0] != '-' && program_input_is_compiled(compiler, argument);
		if (!header && use.role == OPTION_INCLUDE_DIR && use.value)
			header = has_header(use.value, program->needed_header);
		if (!source && use.role == OPTION_OTHER)
			source = strcmp(argument, "-") == 0 ||
				 (!program_input_is_compiled(compiler, argument) &&
				  program_takes_input(&request, argument));
	}
	return mode && ((header && source) || (slow_link && object)) && request.option_count;
}
