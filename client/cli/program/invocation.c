#include "client/cli/program/invocation.h"

#include "client/cli/program/survey.h"
#include "client/cli/program/variables.h"
#include "client/fs/naming.h"
#include "client/util/process.h"
#include "compiler/program.h"
#include "proto/roots.h"
#include "proto/util/path.h"
#include "proto/util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Raise it when the same request and trace could give another result, or mean something else. */
#define KEY_VERSION "1"

bool invocation_refuse(struct invocation *call, enum bypass bypass, const char *format, ...)
{
	va_list args;

	if (call->refusal.bypass)
		return false;
	call->refusal.bypass = bypass;
	va_start(args, format);
	vsnprintf(call->refusal.why.text, sizeof(call->refusal.why.text), format, args);
	va_end(args);
	return false;
}

const char *temporary_dir(void)
{
	const char *dir = process_variable("TMPDIR");

	return dir ? dir : "/tmp";
}

/* ---- Paths ---- */

/* A shell or a depfile would need any other byte escaped; and nvcc splits lists at commas. */
static bool can_move(const struct survey *survey, struct span path)
{
	bool lenient = !survey->call->writes_depfile;

	for (size_t i = 0; i < path.len; i++) {
		uint8_t byte = path.data[i];
		if (byte == ' ' || byte >= 0x80 ? !lenient : !is_name_byte(byte) && byte != '/')
			return false;
	}
	return path.len && path.data[0] != '-' && !span_equal(path, span_of_text("/"));
}

/* `text` with a virtual root in place of `root`, which lies inside it. */
static const char *with_root(struct survey *survey, const char *text, struct span root,
			     enum root_kind kind)
{
	struct invocation *call = survey->call;
	bool stays = kind == ROOT_OUTPUT
			     ? survey->real_paths && call->compiler->program->names_reach_debug_info
			     : survey->real_paths;
	struct buf out = { 0 };

	while (root.len > 1 && root.data[root.len - 1] == '/')
		root.len--;
	size_t index =
		!stays && can_move(survey, root) ? root_map_add(&call->roots, root, kind) : 0;
	if (!index || call->roots.at[index].hidden)
		return text;
	buf_append(&out, text, (size_t)((const char *)root.data - text));
	buf_append_text(&out,
			root_map_name(&call->roots, index, (const char *)root.data + root.len));
	text = arena_text(&call->arena, buf_text(&out));
	call->arena.failed |= !text;
	buf_deinit(&out);
	return text ? text : "";
}

/* The same for the directory of `file`, which ends `text`. */
static const char *with_directory(struct survey *survey, const char *text, const char *file)
{
	const char *slash = strrchr(file, '/');

	if (slash)
		return with_root(survey, text, span_of(file, (size_t)(slash - file)),
				 ROOT_DIRECTORY);
	const char *here = ".";
	with_root(survey, here, span_of_text(here), ROOT_DIRECTORY);
	return text;
}

static bool is_from_mkstemp(const char *input)
{
	const char *dir = temporary_dir();

	return text_starts_with(input, dir) &&
	       input + strlen(dir) + strspn(input + strlen(dir), "/") == basename(input) &&
	       name_looks_random(input);
}

/* A source's base name reaches its private symbols, so it is keyed unless it is made up. */
static const char *input_name(struct survey *survey, const char *input)
{
	const struct invocation *call = survey->call;
	if (!call->compiler->program->inputs)
		return with_root(survey, input, span_of_text(input), ROOT_INPUT);
	const char *name = with_directory(survey, input, input), *ending = strrchr(input, '.');
	if (!call->output || !is_from_mkstemp(input))
		return name;
	const char *virtual = with_root(survey, input, span_of_text(input), ROOT_INPUT);
	char both[PATH_MAX];
	snprintf(both, sizeof(both), "%s (%s)", virtual, ending);
	return virtual == input ? name : arena_text(&survey->call->arena, both);
}

static const char *program_name(struct survey *survey)
{
	const char *path = survey->call->path;
	size_t len = (size_t)(strrchr(path, '/') - path), bin = strlen("/bin");

	if (!survey->call->compiler->program->relocatable)
		return path;
	if (len > bin && strncmp(path + len - bin, "/bin", bin) == 0)
		len -= bin;
	return with_root(survey, path, span_of(path, len), ROOT_TOOLCHAIN);
}

static void add_input(struct survey *survey, struct request_item *item, const char *input)
{
	struct invocation *call = survey->call;
	char *hex = arena_array(&call->arena, 2 * DIGEST_SIZE + 1, 1), path[PATH_MAX];
	struct observation seen = { 0 };

	if (path_absolute(path, input) == 0)
		program_view_observe(&call->view, path, true, &seen);
	if (!seen.has_digest)
		invocation_refuse(call, BYPASS_FILE, "%s cannot be read", input);
	if (hex)
		hex_encode(hex, seen.digest, DIGEST_SIZE);
	*item = (struct request_item){ input_name(survey, input), span_of_text(hex), 0 };
}

static void put_options(struct survey *survey, const struct request *given)
{
	struct invocation *call = survey->call;
	const char **options = arena_array(&call->arena, given->option_count + 1, sizeof(*options));
	struct request_item *items = arena_array(&call->arena, given->option_count, sizeof(*items));
	struct option_use use;

	if (call->arena.failed)
		return;
	call->request.options = options;
	call->request.option_count = given->option_count + 1;
	call->request.items = items;
	*options++ = program_name(survey);
	memcpy(options, given->options, given->option_count * sizeof(*options));
	for (size_t cursor = 0; option_next(given, &cursor, &use);) {
		const char **last = &options[use.last];
		struct span value = span_of_text(use.value);
		if (use.role == OPTION_INCLUDE_DIR || use.role == OPTION_LIBRARY_DIR ||
		    use.role == OPTION_OUTPUT_DIR) {
			*last = with_root(survey, *last, value, ROOT_DIRECTORY);
		} else if (use.role == OPTION_OUTPUT || use.role == OPTION_DEPFILE ||
			   use.role == OPTION_DEPFILE_TARGET) {
			*last = with_root(survey, *last, value, ROOT_OUTPUT);
		} else if (use.role == OPTION_PRE_INCLUDE && value.len && use.value[0] == '/') {
			*last = with_directory(survey, *last, use.value);
		} else if (use.role == OPTION_OTHER && use.first == use.last &&
			   program_takes_input(call->compiler, *last)) {
			add_input(survey, items, *last);
			*last = items++->name;
			call->request.item_count++;
		}
	}
}

/* ---- Variables ---- */

static int compare_texts(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static const char **gather_variables(struct survey *survey)
{
	struct request *request = &survey->call->request;
	size_t count = 0;

	while (environ[count])
		count++;
	const char **variables = arena_array(&survey->call->arena, count + 1, sizeof(*variables));
	for (size_t i = 0; variables && i < count; i++) {
		if (!strchr(environ[i], '=') || !variable_is_keyed(environ[i]))
			continue;
		variables[request->variable_count++] = environ[i];
		if (strstr(environ[i], "_FLAGS="))
			survey_words(survey, strchr(environ[i], '=') + 1, 0);
	}
	if (variables)
		qsort(variables, request->variable_count, sizeof(*variables), compare_texts);
	request->variables = variables;
	return variables;
}

/* From the end, so that each replacement leaves the earlier entries where they were. */
static const char *with_search_roots(struct survey *survey, const char *variable)
{
	size_t first = strcspn(variable, "=") + 1;

	for (size_t end = strlen(variable), start; end > first; end = start - 1) {
		for (start = end; start > first && variable[start - 1] != ':';)
			start--;
		variable = with_root(survey, variable, span_of(variable + start, end - start),
				     ROOT_DIRECTORY);
		if (survey->call->arena.failed)
			break;
	}
	return variable;
}

/* ---- The whole ---- */

static void settle_outputs(struct survey *survey)
{
	struct invocation *call = survey->call;
	char derived[PATH_MAX];
	struct stat st;

	if (call->writes_depfile && call->output && !call->depfile) {
		const char *dot = strrchr(basename(call->output), '.');
		int stem = (int)(dot ? (size_t)(dot - call->output) : strlen(call->output));
		snprintf(derived, sizeof(derived), "%.*s.d", stem, call->output);
		call->depfile = arena_text(&call->arena, derived);
		if (call->depfile)
			with_root(survey, call->depfile, span_of_text(call->depfile), ROOT_OUTPUT);
	}
	const char *outputs[] = { call->output, call->depfile };
	for (size_t i = 0; i < COUNT_OF(outputs); i++)
		if (outputs[i] && lstat(outputs[i], &st) == 0 && !S_ISREG(st.st_mode))
			invocation_refuse(call, BYPASS_FILE, "%s is not a regular file",
					  outputs[i]);
}

/* The tools find their own directory by argv[0], which the key does not have. */
static bool argv0_leads_to_program(const struct invocation *call)
{
	char found[PATH_MAX];
	struct stat named, run;

	return strcmp(call->argv[0], call->path) == 0 ||
	       (strcmp(call->argv[0], basename(call->path)) == 0 &&
		find_on_path(call->argv[0], found) && stat(found, &named) == 0 &&
		stat(call->path, &run) == 0 && named.st_dev == run.st_dev &&
		named.st_ino == run.st_ino);
}

static void name_request(struct survey *survey)
{
	struct invocation *call = survey->call;
	struct request *request = &call->request;
	char *cwd = survey->real_paths ? get_current_dir_name() : NULL, id[64];

	snprintf(id, sizeof(id), "%s-" KEY_VERSION, call->compiler->name);
	request->compiler = arena_text(&call->arena, id);
	request->cwd = arena_text(&call->arena, cwd ? cwd : ROOT_PREFIX "0" ROOT_PADDING);
	call->arena.failed |= survey->real_paths && !cwd;
	free(cwd);
	if (!request->item_count || (!call->compiler->program->inputs && request->item_count > 1))
		invocation_refuse(call, BYPASS_OPTION,
				  "it is not clear which files are its inputs");
	else if (strcmp(basename(request->items->name), basename(call->first_input)) == 0)
		request->name = request->items->name;
}

bool invocation_read(struct invocation *call)
{
	struct survey survey = { .call = call,
				 .real_paths = parse_switch(process_variable("CUBIND_REAL_PATHS")),
				 .sources_are_temporary = true };
	struct request given = { .kind = compiler_first_kind(call->compiler),
				 .options = (const char *const *)call->argv + 1 };

	while (given.options[given.option_count])
		given.option_count++;
	call->request.kind = given.kind;
	root_map_init(&call->roots, &call->arena);
	program_view_init(&call->view, &call->roots);
	survey_options(&survey, &given, 0);
	const char **variables = gather_variables(&survey);
	survey.real_paths |= survey.debug_info && (!survey.sources_are_temporary ||
						   call->compiler->program->names_reach_debug_info);
	call->ignores_file_times = survey.debug_info && !survey.real_paths;

	put_options(&survey, &given);
	for (size_t i = 0; i < call->request.variable_count; i++)
		if (variable_is_search_path(variables[i]))
			variables[i] = with_search_roots(&survey, variables[i]);
	settle_outputs(&survey);
	if (!call->arena.failed)
		name_request(&survey);

	struct why why;
	if (!argv0_leads_to_program(call))
		invocation_refuse(call, BYPASS_OPTION, "it is run under the name %s",
				  call->argv[0]);
	if (call->arena.failed)
		invocation_refuse(call, BYPASS_LIMIT, "out of memory");
	else if (request_check_limits(&call->request, &why) < 0)
		invocation_refuse(call, BYPASS_LIMIT, "%s", why.text);
	return !call->refusal.bypass;
}

void invocation_deinit(struct invocation *call)
{
	program_view_deinit(&call->view);
	arena_deinit(&call->arena);
}
