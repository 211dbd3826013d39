#include "client/program/survey.h"

#include "proto/limits.h"

#include <string.h>
#include <sys/stat.h>

#define NESTING_MAX 4

void survey_words(struct survey *survey, const char *text, int depth)
{
	char *rest = arena_text(&survey->call->entry.arena, text);
	const char **words =
		arena_array(&survey->call->entry.arena, strlen(text) + 1, sizeof(*words));
	struct request request = { .options = words };

	for (char *word; words && (word = strsep(&rest, " \t\r\n,\"'"));)
		if (*word)
			words[request.option_count++] = word;
	for (const struct compiler *const *each = client_compilers; *each; each++) {
		request.kind = compiler_first_kind(*each);
		survey_options(survey, &request, depth + 1);
	}
}

static void survey_file(struct survey *survey, const char *path, int depth)
{
	SCOPED(buf) text = { 0 };
	struct stat st;

	/* A pipe can be read only once. */
	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
	    buf_read_file(&text, path, LIMIT_TEXT) < 0 || !buf_text(&text))
		entry_refuse(&survey->call->entry, BYPASS_FILE, "the options in %s cannot be read",
			     path);
	else
		survey_words(survey, buf_text(&text), depth);
}

/* The processor is a step of the trace, but the GPU cannot be: only its driver knows it. */
static bool names_this_gpu(const char *option)
{
	const char *equals = strrchr(option, '=');

	return strcmp(equals ? equals + 1 : option, "native") == 0 &&
	       !text_starts_with(option, "-D") && !strstr(option, "-march=") &&
	       !strstr(option, "-mtune=") && !strstr(option, "-mcpu=");
}

static void note_output(struct survey *survey, const char **path, const char *option,
			const struct option_use *use, int depth)
{
	if (depth || *path || !use->value || strcmp(use->value, "-") == 0)
		entry_refuse(&survey->call->entry, BYPASS_OPTION,
			     "%s cannot be cached as it is given", option);
	*path = use->value;
}

static void survey_option(struct survey *survey, const char *option, const struct option_use *use,
			  int depth)
{
	struct invocation *call = survey->call;

	survey->real_paths |=
		use->role == OPTION_RELOCATABLE || use->role == OPTION_LTO ||
		(use->role == OPTION_DEBUG_INFO && !call->entry.compiler->program->inputs) ||
		(use->role == OPTION_ARCH && use->value && strstr(use->value, "lto_"));
	call->writes_depfile |= use->role == OPTION_DEPENDENCIES;
	if (use->role == OPTION_UNCACHEABLE || depth > NESTING_MAX)
		entry_refuse(&call->entry, BYPASS_OPTION, "the option %s cannot be cached", option);
	else if (use->role == OPTION_OUTPUT)
		note_output(survey, &call->output, option, use, depth);
	else if (use->role == OPTION_DEPFILE)
		note_output(survey, &call->depfile, option, use, depth);
	else if (use->role == OPTION_OUTPUT_DIR)
		note_output(survey, &call->output_dir, option, use, depth);
	else if (use->role == OPTION_FORWARDED && use->value)
		survey_words(survey, use->value, depth);
	else if (use->role == OPTION_OPTIONS_FILE && use->value)
		survey_file(survey, use->value, depth);
}

void survey_options(struct survey *survey, const struct request *request, int depth)
{
	struct invocation *call = survey->call;
	bool own = request->kind == call->entry.request.kind;
	struct option_use use;

	for (size_t cursor = 0; option_next(request, &cursor, &use);) {
		const char *option = request->options[use.first];
		/* Another program's "-o" would begin many of this one's options. */
		if (own || use.role != OPTION_OUTPUT)
			survey_option(survey, option, &use, depth);
		if (names_this_gpu(request->options[use.last]))
			entry_refuse(&call->entry, BYPASS_OPTION, "%s depends on the machine",
				     option);
		if (strcmp(option, "-") == 0)
			entry_refuse(&call->entry, BYPASS_FILE, "it reads standard input");
	}
}
