#include "client/program/invocation.h"

#include "client/program/prefix_map.h"
#include "client/program/questions.h"
#include "client/program/response_file.h"
#include "client/program/survey.h"
#include "client/program/variables.h"
#include "client/util/crypto.h"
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
#define KEY_VERSION "2"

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
	struct root_map *roots = &survey->call->entry.roots;

	while (root.len > 1 && root.data[root.len - 1] == '/')
		root.len--;
	size_t index =
		!survey->real_paths && can_move(survey, root) ? root_map_add(roots, root, kind) : 0;
	if (!index || roots->at[index].hidden)
		return text;
	return arena_printf(roots->arena, "%.*s%s", (int)((const char *)root.data - text), text,
			    root_map_name(roots, index, (const char *)root.data + root.len));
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
	if (!call->entry.compiler->program->inputs)
		return with_root(survey, input, span_of_text(input), ROOT_INPUT);
	const char *name = with_directory(survey, input, input), *ending = strrchr(input, '.');
	if (!call->output || !is_from_mkstemp(input))
		return name;
	const char *virtual = with_root(survey, input, span_of_text(input), ROOT_INPUT);
	return virtual == input
		       ? name
		       : arena_printf(&survey->call->entry.arena, "%s (%s)", virtual, ending);
}

static const char *program_name(struct survey *survey)
{
	const char *path = survey->call->path;
	size_t len = (size_t)(strrchr(path, '/') - path), bin = strlen("/bin");

	if (!survey->call->entry.compiler->program->relocatable)
		return path;
	if (len > bin && strncmp(path + len - bin, "/bin", bin) == 0)
		len -= bin;
	return with_root(survey, path, span_of(path, len), ROOT_TOOLCHAIN);
}

static void add_input(struct survey *survey, struct request_item *item, const char *input)
{
	struct invocation *call = survey->call;
	char *hex = arena_array(&call->entry.arena, 2 * DIGEST_SIZE + 1, 1), path[PATH_MAX];
	struct observation seen = { 0 };

	if (path_absolute(path, input) == 0)
		entry_view_observe(&call->entry.view, path, true, &seen);
	if (!seen.has_digest)
		entry_refuse(&call->entry, BYPASS_FILE, "%s cannot be read", input);
	if (hex)
		hex_encode(hex, seen.digest, DIGEST_SIZE);
	call->inputs[call->entry.request.item_count++] = input;
	call->first_input = call->entry.name = call->inputs[0];
	*item = (struct request_item){ input_name(survey, input), span_of_text(hex), 0 };
}

/* nvcc passes a host compiler's options on in lists, so one text may have several maps. */
static const char *with_mapped_roots(struct survey *survey, const char *text)
{
	struct span old;

	for (size_t nth = 0; !survey->call->entry.arena.failed && prefix_map_find(text, nth, &old);
	     nth++) {
		const char *before = text;
		text = with_root(survey, text, old, ROOT_DIRECTORY);
		if (text != before)
			prefix_map_note(&survey->call->entry.roots, old, &survey->prefix_maps);
	}
	return text;
}

/* The key's form of the text that holds an option's value. */
static const char *with_roots(struct survey *survey, const char *text, const struct option_use *use)
{
	struct span value = span_of_text(use->value);

	switch (use->value ? use->role : OPTION_OTHER) {
	case OPTION_INCLUDE_DIR:
	case OPTION_LIBRARY_DIR:
	case OPTION_OUTPUT_DIR:
		return with_root(survey, text, value, ROOT_DIRECTORY);
	case OPTION_OUTPUT:
	case OPTION_DEPFILE:
	case OPTION_DEPFILE_TARGET:
		return with_root(survey, text, value, ROOT_OUTPUT);
	case OPTION_PRE_INCLUDE:
	case OPTION_OPTIONS_FILE:
		return use->value[0] == '/' ? with_directory(survey, text, use->value) : text;
	case OPTION_PREFIX_MAP:
	case OPTION_FORWARDED:
		return with_mapped_roots(survey, text);
	default:
		return text;
	}
}

static bool is_thread_count(const struct option_use *use)
{
	return use->role == OPTION_THREADS && use->value_len && use->value_len < 4 &&
	       !use->value[strspn(use->value, "0123456789")];
}

static void put_options(struct survey *survey, const struct request *given)
{
	struct invocation *call = survey->call;
	struct request *request = &call->entry.request;
	const char **options =
		arena_array(&call->entry.arena, given->option_count + 1, sizeof(*options));
	struct request_item *items =
		arena_array(&call->entry.arena, given->option_count, sizeof(*items));
	struct option_use use;

	call->inputs = arena_array(&call->entry.arena, given->option_count, sizeof(*call->inputs));
	if (call->entry.arena.failed)
		return;
	request->options = options;
	request->items = items;
	options[request->option_count++] = program_name(survey);
	for (size_t cursor = 0; option_next(given, &cursor, &use);) {
		const char *last = given->options[use.last];
		if (is_thread_count(&use))
			continue;
		if (use.first != use.last)
			options[request->option_count++] = given->options[use.first];
		if (use.role == OPTION_OTHER && use.first == use.last &&
		    program_takes_input(given, last)) {
			add_input(survey, items, last);
			options[request->option_count++] = items++->name;
		} else {
			options[request->option_count++] = with_roots(survey, last, &use);
		}
	}
}

static bool has_file(const struct root *root, const char *name)
{
	char path[PATH_MAX];

	return path_join(path, (const char *)root->text.data, name) == 0 && access(path, F_OK) == 0;
}

/* Marks the directories that hold the toolkit's own headers. */
static void find_vendor_roots(struct root_map *roots)
{
	for (struct root *root = roots->at + 1; root + 1 < roots->at + roots->count; root += 2)
		root[0].vendor = root[1].vendor = root->kind == ROOT_TOOLCHAIN ||
						  has_file(root, "cuda_runtime.h") ||
						  has_file(root, "cuda/std/version");
}

/* ---- Variables ---- */

/* The loader finds nothing in a directory that is not there. Returns NULL if none is left. */
static const char *without_missing_directories(struct arena *arena, const char *variable)
{
	size_t name = strcspn(variable, "=") + 1, count = 0;
	char *rest = arena_text(arena, variable + name);
	SCOPED(buf) out = { 0 };

	buf_append(&out, variable, name);
	for (const char *dir; (dir = strsep(&rest, ":"));)
		if (!*dir || strpbrk(dir, "$;") || access(dir, F_OK) == 0)
			buf_printf(&out, "%s%s", count++ ? ":" : "", dir);
	const char *kept = count ? arena_text(arena, buf_text(&out)) : NULL;
	arena->failed |= out.failed;
	return kept;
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
		if (survey->call->entry.arena.failed)
			break;
	}
	return variable;
}

/* A value may be a secret, and requests are kept to be shown. */
static const char *with_digest(struct arena *arena, const char *variable)
{
	size_t name = strcspn(variable, "=") + 1;
	char *out = arena_array(arena, name + (size_t)2 * DIGEST_SIZE + 1, 1);
	uint8_t digest[DIGEST_SIZE];

	sha256_of(digest, span_of_text(variable));
	if (out)
		hex_encode(mempcpy(out, variable, name), digest, DIGEST_SIZE);
	return out;
}

/* `call->variables` has `count` of them, as they are set. */
static void put_variables(struct survey *survey, size_t count)
{
	struct invocation *call = survey->call;
	const char **digests = arena_array(&call->entry.arena, count + 1, sizeof(*digests));
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		const char *variable = call->variables[i];
		if (text_starts_with(variable, "LD_LIBRARY_PATH="))
			variable = without_missing_directories(&call->entry.arena, variable);
		if (variable && variable_is_search_path(variable))
			variable = with_search_roots(survey, variable);
		if (variable)
			call->variables[kept++] = variable;
	}
	const char *places = prefix_map_places(&call->entry.roots, &survey->prefix_maps);
	if (call->entry.arena.failed)
		return;
	for (size_t i = 0; i < kept; i++)
		digests[i] = with_digest(&call->entry.arena, call->variables[i]);
	call->variables[kept] = NULL;
	if (places)
		digests[kept++] = with_digest(&call->entry.arena, places);
	call->entry.request.variables = digests;
	call->entry.request.variable_count = kept;
}

/* ---- The whole ---- */

static bool is_same_file(const struct stat *file, const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && st.st_dev == file->st_dev && st.st_ino == file->st_ino;
}

static void check_output(struct invocation *call, const char *output)
{
	struct stat st;

	if (!output || lstat(output, &st) < 0)
		return;
	if (!S_ISREG(st.st_mode))
		entry_refuse(&call->entry, BYPASS_FILE, "%s is not a regular file", output);
	for (size_t i = 0; i < call->entry.request.item_count; i++)
		if (is_same_file(&st, call->inputs[i]))
			entry_refuse(&call->entry, BYPASS_FILE, "%s is both an input and an output",
				     output);
}

static void settle_outputs(struct survey *survey)
{
	struct invocation *call = survey->call;

	if (call->writes_depfile && call->output && !call->depfile) {
		const char *dot = strrchr(basename(call->output), '.');
		int stem = (int)(dot ? (size_t)(dot - call->output) : strlen(call->output));
		call->depfile = arena_printf(&call->entry.arena, "%.*s.d", stem, call->output);
		with_root(survey, call->depfile, span_of_text(call->depfile), ROOT_OUTPUT);
	}
	check_output(call, call->output);
	check_output(call, call->depfile);
}

/* The tools find their own directory by argv[0], which the key does not have. */
static bool argv0_leads_to_program(const struct invocation *call)
{
	char found[PATH_MAX];
	struct stat named;

	return strcmp(call->argv[0], call->path) == 0 ||
	       (strcmp(call->argv[0], basename(call->path)) == 0 &&
		find_on_path(call->argv[0], found) && stat(found, &named) == 0 &&
		is_same_file(&named, call->path));
}

static void name_request(struct survey *survey)
{
	struct invocation *call = survey->call;
	struct request *request = &call->entry.request;
	char *cwd = survey->real_paths ? get_current_dir_name() : NULL;

	request->compiler =
		arena_printf(&call->entry.arena, "%s-" KEY_VERSION, call->entry.compiler->name);
	request->cwd = arena_text(&call->entry.arena, cwd ? cwd : ROOT_PREFIX "0" ROOT_PADDING);
	call->entry.arena.failed |= survey->real_paths && !cwd;
	free(cwd);
	if (!request->item_count ||
	    (!call->entry.compiler->program->inputs && request->item_count > 1))
		entry_refuse(&call->entry, BYPASS_OPTION,
			     "it is not clear which files are its inputs");
	else if (strcmp(basename(request->items->name), basename(call->first_input)) == 0)
		request->name = request->items->name;
}

void invocation_read(struct invocation *call)
{
	struct survey survey = { .call = call,
				 .real_paths =
					 parse_switch(process_variable("CUBIND_REAL_PATHS")) };
	struct request given = { .kind = compiler_first_kind(call->entry.compiler),
				 .options = (const char *const *)call->argv + 1 };

	while (given.options[given.option_count])
		given.option_count++;
	call->entry.view.hash_file = sha256_of_file;
	call->entry.view.answer = question_answer;
	survey_options(&survey, &given, 0);
	size_t count;
	call->variables = variables_sorted(&call->entry.arena, variable_is_keyed, &count);
	for (size_t i = 0; i < count; i++)
		if (strstr(call->variables[i], "_FLAGS="))
			survey_words(&survey, strchr(call->variables[i], '=') + 1, 0);

	response_files_expand(call, &given);
	put_options(&survey, &given);
	settle_outputs(&survey);
	put_variables(&survey, count);
	buf_deinit(&survey.prefix_maps);
	if (call->entry.arena.failed)
		return;
	find_vendor_roots(&call->entry.roots);
	name_request(&survey);
	if (!argv0_leads_to_program(call))
		entry_refuse(&call->entry, BYPASS_OPTION, "it is run under the name %s",
			     call->argv[0]);
}
