#include "client/program/questions.h"

#include "client/program/loader_cache.h"
#include "client/program/symbols.h"
#include "client/program/variables.h"
#include "client/util/crypto.h"
#include "client/util/processor.h"
#include "compiler/tools.h"
#include "proto/trace.h"
#include "proto/util/io.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct question {
	const struct root_map *roots;
	const char *subject; /* what follows its words; a path is a real one */
	struct buf *out;
};

/* Each answer returns false where there is no such thing. */

static bool answer_link(const struct question *question)
{
	char target[PATH_MAX];
	ssize_t len = readlink(question->subject, target, sizeof(target));

	buf_append(question->out, target, len > 0 ? (size_t)len : 0);
	return len > 0;
}

static bool answer_listing(const struct question *question)
{
	struct dirent **names;
	int count = scandir(question->subject, &names, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		buf_printf(question->out, "%s/", names[i]->d_name);
		free(names[i]);
	}
	if (count >= 0)
		free(names);
	return count >= 0;
}

static bool answer_time(const struct question *question)
{
	struct stat st;

	if (stat(question->subject, &st) < 0)
		return false;
	buf_printf(question->out, "%" PRId64 " %" PRId64, (int64_t)st.st_mtime,
		   (int64_t)st.st_size);
	return true;
}

static bool answer_same_time(const struct question *question)
{
	const char *joint = strstr(question->subject, QUESTION_AND "/");
	char first[PATH_MAX], real[PATH_MAX];
	struct stat one, other;

	if (!joint)
		return false;
	snprintf(first, sizeof(first), "%.*s", (int)(joint - question->subject), question->subject);
	if (!root_map_to_real(question->roots, first, real) || stat(real, &one) < 0 ||
	    !root_map_to_real(question->roots, joint + strlen(QUESTION_AND), real) ||
	    stat(real, &other) < 0)
		return false;
	buf_printf(question->out, "%d", one.st_mtime == other.st_mtime);
	return true;
}

static bool answer_interface(const struct question *question)
{
	struct span file;
	bool found = io_map_file(question->subject, &file) == 0 && elf_has_interface(file);

	if (found)
		elf_put_interface(file, question->out);
	io_unmap(file);
	return found;
}

static bool answer_spelling(const struct question *question)
{
	buf_append_text(question->out, question->subject);
	return true;
}

static bool answer_length(const struct question *question)
{
	buf_printf(question->out, "%zu", strlen(question->subject));
	return true;
}

/* Compilers name it by $PWD, where that leads to it. */
static bool answer_directory(const struct question *question)
{
	char *spelled = get_current_dir_name();

	buf_printf(question->out, "%s\n%s", (const char *)question->roots->at->text.data,
		   spelled ? spelled : "");
	free(spelled);
	return true;
}

/* Searches `*rest`, which is what is left of PATH, or NULL at its end. */
static bool find_next_on_path(const char **rest, const char *name, char path[PATH_MAX])
{
	struct stat st;

	while (*rest) {
		const char *dir = *rest;
		int len = (int)strcspn(dir, ":");
		*rest = dir[len] ? dir + len + 1 : NULL;
		snprintf(path, PATH_MAX, "%.*s/%s", len ? len : 1, len ? dir : ".", name);
		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
			return true;
	}
	return false;
}

static const char *search_path(void)
{
	return getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
}

bool find_on_path(const char *name, char path[PATH_MAX])
{
	return find_next_on_path(&(const char *){ search_path() }, name, path);
}

static bool is_compiler_cache(const char *path)
{
	char resolved[PATH_MAX];
	const struct tool *tool = realpath(path, resolved) ? tool_named(basename(resolved)) : NULL;

	return tool && (tool->traits & TOOL_COMPILER_CACHE);
}

static const char *with_virtual_toolchain(const struct root_map *roots, const char *path)
{
	for (size_t i = 1; i < roots->count; i++)
		if (roots->at[i].kind == ROOT_TOOLCHAIN && !roots->at[i].hidden &&
		    path_is_within(path, roots->at[i].text))
			return root_map_name(roots, i, path + roots->at[i].text.len);
	return path;
}

static bool answer_program(const struct question *question)
{
	const char *rest = search_path();
	char path[PATH_MAX];

	while (find_next_on_path(&rest, question->subject, path)) {
		buf_printf(question->out, "%s\n", with_virtual_toolchain(question->roots, path));
		if (!is_compiler_cache(path))
			break;
	}
	return question->out->len;
}

static bool answer_library(const struct question *question)
{
	return loader_cache_find(question->subject, question->out);
}

static bool put_variable(struct buf *out, const char *name)
{
	const char *value = getenv(name);

	if (value)
		buf_printf(out, "%s=%s%c", name, value, 0);
	return value;
}

/* bash sets HOSTNAME by itself. */
static bool answer_variable(const struct question *question)
{
	char host[HOST_NAME_MAX + 1] = "";

	if (put_variable(question->out, question->subject))
		return true;
	if (strcmp(question->subject, "HOSTNAME") == 0 && gethostname(host, HOST_NAME_MAX) == 0)
		buf_append_text(question->out, host);
	return *host;
}

static bool answer_variables(const struct question *question)
{
	SCOPED(arena) scratch = { 0 };
	size_t count;
	const char **all = variables_sorted(&scratch, variable_is_stable, &count);

	for (size_t i = 0; i < count; i++)
		buf_append(question->out, all[i], strcspn(all[i], "=") + 1);
	question->out->failed |= scratch.failed;
	return true;
}

static bool answer_processor(const struct question *question)
{
	processor_describe(question->out);
	return true;
}

/* All that changes how a message is put, and nothing else. */
static bool answer_terminal(const struct question *question)
{
	struct winsize size;

	for (const char *const *name = message_variables; *name; name++)
		put_variable(question->out, *name);
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
		buf_printf(question->out, "%u columns, %d\n", size.ws_col, isatty(STDOUT_FILENO));
		put_variable(question->out, "TERM");
		put_variable(question->out, "COLORTERM");
	}
	return true;
}

static const struct {
	const char *words;
	bool (*answer)(const struct question *question);
	bool of_path;
} questions[] = {
	{ QUESTION_LINK, answer_link, true },
	{ QUESTION_LISTING, answer_listing, true },
	{ QUESTION_TIME, answer_time, true },
	{ QUESTION_INTERFACE, answer_interface, true },
	{ QUESTION_SPELLING, answer_spelling, true },
	{ QUESTION_EMBEDDED, answer_spelling, true },
	{ QUESTION_LENGTH, answer_length, true },
	{ QUESTION_PROGRAM, answer_program, false },
	{ QUESTION_VARIABLE, answer_variable, false },
	{ QUESTION_LIBRARY, answer_library, false },
	{ QUESTION_SAME_TIME, answer_same_time, false },
	{ QUESTION_DIRECTORY, answer_directory, false },
	{ QUESTION_VARIABLES, answer_variables, false },
	{ QUESTION_PROCESSOR, answer_processor, false },
	{ QUESTION_TERMINAL, answer_terminal, false },
};

bool question_is_of_path(const char *question)
{
	for (size_t i = 0; i < COUNT_OF(questions); i++)
		if (strcmp(questions[i].words, question) == 0)
			return questions[i].of_path;
	return true;
}

bool question_is_of_process(const char *question)
{
	return text_starts_with(question, QUESTION_VARIABLE) ||
	       strcmp(question, QUESTION_VARIABLES) == 0 ||
	       strcmp(question, QUESTION_PROCESSOR) == 0;
}

enum path_kind question_answer(struct entry_view *view, const char *question,
			       uint8_t digest[DIGEST_SIZE])
{
	const struct root_map *roots = view->roots;
	SCOPED(buf) answer = { 0 };
	char real[PATH_MAX];
	size_t i = 0;

	while (i < COUNT_OF(questions) && !text_starts_with(question, questions[i].words))
		i++;
	if (i == COUNT_OF(questions))
		return PATH_ODD;
	const char *subject = question + strlen(questions[i].words);
	if (questions[i].of_path && !root_map_to_real(roots, subject, real))
		return PATH_ODD;
	if (questions[i].of_path)
		subject = real;
	enum path_kind kind = PATH_ABSENT;
	if (questions[i].answer(&(struct question){ roots, subject, &answer }))
		kind = answer.failed ? PATH_ODD : PATH_FILE;
	sha256_of(digest, buf_span(&answer));
	return kind;
}
