#include "client/record/retarget_command.h"

#include "client/entry/root_map.h"
#include "proto/util/path.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define TOOLKIT_DEPTH 4 /* as in targets/x86_64-linux/lib/libnvrtc.so */

/* ---- Moving a directory ---- */

/* Whether a path can begin here: after no name, or after an option such as -I. */
static bool begins_path(const char *text, const char *at)
{
	const char *word = at;

	while (word > text && (is_name_byte((uint8_t)word[-1]) || word[-1] == '/'))
		word--;
	return word == at || (*word == '-' && !memchr(word, '/', (size_t)(at - word)));
}

static const char *moved(const char *text, const char *from, const char *to, struct arena *arena)
{
	const char *done = text;
	SCOPED(buf) out = { 0 };

	for (const char *at = text; (at = strstr(at, from)); at++) {
		if (at < done || !begins_path(text, at) || is_name_byte((uint8_t)at[strlen(from)]))
			continue;
		buf_printf(&out, "%.*s%s", (int)(at - done), done, to);
		done = at + strlen(from);
	}
	arena->failed |= out.failed;
	return done == text ? text
			    : arena_printf(arena, "%.*s%s", (int)out.len, (char *)out.data, done);
}

static const char **copy_list(const char **list, struct arena *arena)
{
	size_t count = 0;

	while (list[count])
		count++;
	const char **copy = (void *)arena_copy(arena, span_of(list, (count + 1) * sizeof(*list)));
	return copy;
}

static void move_in_list(const char ***list, const char *from, const char *to, struct arena *arena)
{
	const char **copy = copy_list(*list, arena);

	for (const char **each = copy; each && *each; each++)
		*each = moved(*each, from, to, arena);
	if (copy)
		*list = copy;
}

static void move_directory(struct record_command *command, const char *from, const char *to,
			   struct arena *arena)
{
	struct command_file *files = arena_array(arena, command->file_count, sizeof(*files));

	command->program = moved(command->program, from, to, arena);
	command->cwd = moved(command->cwd, from, to, arena);
	move_in_list(&command->arguments, from, to, arena);
	move_in_list(&command->variables, from, to, arena);
	for (size_t i = 0; files && i < command->file_count; i++) {
		files[i] = command->files[i];
		files[i].path = moved(files[i].path, from, to, arena);
		if (files[i].target)
			files[i].target = moved(files[i].target, from, to, arena);
	}
	if (files)
		command->files = files;
}

/* ---- Archs ---- */

/* Finds the next "90a" that follows "sm", "sm_" or the like in `rest`, and steps past it. */
static bool next_arch(struct span *rest, struct span *digits, struct arch *arch)
{
	static const char *const prefixes[] = { "sm_", "sm", "compute_", "lto_" };
	const char *end = (const char *)rest->data + rest->len;

	for (const char *at = (const char *)rest->data; at < end; at++) {
		size_t len = 0, left = (size_t)(end - at);
		for (size_t i = 0; !len && i < COUNT_OF(prefixes); i++)
			if (left > strlen(prefixes[i]) &&
			    strncasecmp(at, prefixes[i], strlen(prefixes[i])) == 0)
				len = strlen(prefixes[i]);
		const char *number = at + len, *after = number;
		while (len && after < end && isalnum((uint8_t)*after))
			after++;
		*digits = span_of(number, (size_t)(after - number));
		if (len && isdigit((uint8_t)*number) && arch_parse(arch, *digits)) {
			*rest = span_of(after, (size_t)(end - after));
			return true;
		}
	}
	return false;
}

/* As "90a". */
static const char *digits_of(struct arch arch, struct arena *arena)
{
	return arena_printf(arena, "%d%.1s", arch.number, &arch.suffix);
}

bool retarget_command_current_arch(const struct record_command *command, struct arch *arch)
{
	struct request options = command_options(command);
	struct option_use use;
	struct span digits;
	struct arch each;

	*arch = (struct arch){ 0 };
	for (size_t cursor = 0; option_next(&options, &cursor, &use);) {
		struct span rest = span_of_text(use.role == OPTION_ARCH ? use.value : NULL);
		while (rest.len && next_arch(&rest, &digits, &each)) {
			if (arch->number && each.number != arch->number)
				return false;
			if (!arch->suffix)
				*arch = each;
		}
	}
	return arch->number;
}

static const char *with_arch(const char *option, const char *value, struct arch target,
			     struct arena *arena)
{
	struct span rest = span_of_text(value), digits;
	const char *done = option, *text = "";
	struct arch each;

	for (; next_arch(&rest, &digits, &each); done = (const char *)rest.data)
		text = arena_printf(arena, "%s%.*s%s", text,
				    (int)((const char *)digits.data - done), done,
				    digits_of(retarget_respell(each, target), arena));
	return arena_printf(arena, "%s%s", text, done);
}

/* Returns whether a directory on the way to `path` is named for the arch. */
static bool rename_directory(struct record_command *command, const char *path, struct arch old,
			     struct arch new, struct arena *arena)
{
	static const char *const prefixes[] = { "", "sm", "sm_" };
	const char *padded = arena_printf(arena, "%s/", path);

	for (size_t i = 0; path[0] == '/' && i < COUNT_OF(prefixes); i++) {
		const char *name =
			arena_printf(arena, "/%s%s/", prefixes[i], digits_of(old, arena));
		const char *found = strstr(padded, name);
		if (!found || arena->failed)
			continue;
		const char *stem =
			arena_printf(arena, "%.*s/%s", (int)(found - padded), padded, prefixes[i]);
		const char *from = arena_printf(arena, "%s%s", stem, digits_of(old, arena));
		const char *to = arena_printf(arena, "%s%s", stem, digits_of(new, arena));
		if (!arena->failed)
			move_directory(command, from, to, arena);
		return true;
	}
	return false;
}

void retarget_command_arch(struct record_command *command, struct arch target, struct arena *arena)
{
	struct request options = command_options(command);
	const char **arguments = copy_list(command->arguments, arena);
	struct option_use use;
	struct arch old;

	if (!arguments || !retarget_command_current_arch(command, &old))
		return;
	for (size_t cursor = 0; option_next(&options, &cursor, &use);)
		if (use.role == OPTION_ARCH && use.value)
			arguments[1 + use.last] =
				with_arch(options.options[use.last], use.value, target, arena);
	command->arguments = arguments;

	struct arch new = retarget_respell(old, target);
	if (!rename_directory(command, command->cwd, old, new, arena) &&
	    option_find(&options, OPTION_OUTPUT, &use) && use.value)
		rename_directory(command, use.value, old, new, arena);
}

static bool names_arch(struct span text, int number)
{
	struct span digits;
	struct arch each;

	while (text.len && next_arch(&text, &digits, &each))
		if (each.number == number)
			return true;
	return false;
}

/* As -DCUDA_ARCH=90, or with the 900 of __CUDA_ARCH__. */
static bool defines_arch(const char *option, int number)
{
	const char *equals = strrchr(option, '=');
	long value = equals ? strtol(equals + 1, NULL, 10) : 0;

	return strcasestr(option, "arch") && (value == number || value == 10L * number);
}

const char *retarget_command_find_arch(const struct record_command *command, struct arena *arena)
{
	struct request options = command_options(command);
	struct option_use use;
	struct arch arch;

	if (!retarget_command_current_arch(command, &arch))
		return NULL;
	for (size_t cursor = 0; option_next(&options, &cursor, &use);) {
		const char *option = options.options[use.first], *path = option;
		if (use.role != OPTION_OTHER)
			continue;
		if (option[0] == '-' && (names_arch(span_of_text(option), arch.number) ||
					 defines_arch(option, arch.number)))
			return option;
		if (option[0] != '/')
			path = arena_printf(arena, "%s/%s", command->cwd, option);
		for (size_t i = 0; option[0] != '-' && i < command->file_count; i++)
			if (command->files[i].contents &&
			    strcmp(command->files[i].path, path) == 0 &&
			    names_arch(*command->files[i].contents, arch.number))
				return option;
	}
	return NULL;
}

/* ---- Toolkits ---- */

bool retarget_command_toolkit(struct record_command *command, const struct toolkit *toolkit,
			      struct arena *arena)
{
	const char *name = arena_printf(arena, "bin/%s", basename(command->program));
	char old[PATH_MAX], new[PATH_MAX], program[PATH_MAX];
	bool found = false;

	snprintf(new, sizeof(new), "%s", toolkit->builds->library);
	for (int i = 0; !found && i < TOOLKIT_DEPTH; i++) {
		path_strip_last(new);
		found = path_join(program, new, name) == 0 && access(program, X_OK) == 0;
	}
	if (!found)
		return false;
	snprintf(old, sizeof(old), "%s", command->program);
	path_strip_last(old);
	if (strcmp(basename(old), "bin") == 0)
		path_strip_last(old);
	/* /usr holds more than the toolkit. */
	if (old[0] == '/' && old[1] && strcmp(old, "/usr") != 0)
		move_directory(command, old, new, arena);
	const char **arguments = copy_list(command->arguments, arena);
	const char *kept = arena_text(arena, program);
	if (arguments && kept) {
		command->program = arguments[0] = kept;
		command->arguments = arguments;
	}
	return true;
}
