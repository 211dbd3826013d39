#include "client/program/wrappers.h"

#include "client/program/embedded.h"
#include "client/program/variables.h"
#include "client/util/process.h"
#include "compiler/source_text.h"
#include "compiler/tools.h"
#include "proto/limits.h"
#include "proto/util/io.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#define VARIABLE_NAME_MAX 128

static const struct tool unknown = { "", "", 0 };

void wrappers_note_privilege(struct accesses *accesses, const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return;
	if (((st.st_mode & S_ISUID) && st.st_uid != geteuid()) ||
	    ((st.st_mode & S_ISGID) && st.st_gid != getegid()) ||
	    (geteuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)) {
		accesses->hindered = true;
		entry_refuse(accesses->entry, BYPASS_TRACING, "it runs %s, which is privileged",
			     path);
	}
}

static bool has_signature(const char *path, const struct tool *tool)
{
	struct span contents;

	if (!*tool->signature)
		return true;
	if (io_map_file(path, &contents) < 0)
		return false;
	bool found = span_has(contents, tool->signature);
	io_unmap(contents);
	return found;
}

static const struct tool *identify(struct trace_context *context, pid_t pid)
{
	char link[48], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, path, sizeof(path) - 1) < 0)
		return &unknown;
	const struct tool *tool = table_get(&context->tools, span_of_text(path));
	if (tool)
		return tool;
	tool = tool_named(basename(path));
	if (!tool || !has_signature(path, tool))
		tool = &unknown;
	table_put(&context->tools, &context->entry->arena, span_of_text(path), tool);
	return tool;
}

/* Whether a shell's command line takes anything from outside itself, keyed variables aside. */
static bool expands(const char *command)
{
	char name[VARIABLE_NAME_MAX];

	for (const char *at = command; (at = strchr(at, '$')); at++) {
		snprintf(name, sizeof(name), "%.*s", (int)word_at(at + 1).len, at + 1);
		if (!variable_is_keyed(name))
			return true;
	}
	return strchr(command, '`') || strstr(command, " ~");
}

/* The text after "sh -c", which newer C libraries follow with "--"; or NULL. */
static const char *shell_command(struct span arguments)
{
	const char *at = (const char *)arguments.data, *end = at + arguments.len;

	at += strlen(at) + 1;
	if (at >= end || strcmp(at, "-c") != 0)
		return NULL;
	at += sizeof("-c");
	if (at < end && strcmp(at, "--") == 0)
		at += sizeof("--");
	return at < end && at + strlen(at) + 1 == end ? at : NULL;
}

static void note_tool(struct accesses *accesses, const struct tool *tool)
{
	if (tool->traits & TOOL_REPORTS_CLOCK)
		entry_refuse(accesses->entry, BYPASS_CLOCK, "it runs %s", tool->stem);
	if (tool->traits & TOOL_REPORTS_MACHINE)
		entry_refuse(accesses->entry, BYPASS_ENVIRONMENT,
			     "it runs %s, whose answer depends on the machine", tool->stem);
	/* These lead to its settings, which may name another compiler. */
	if (tool->traits & TOOL_COMPILER_CACHE) {
		accesses_look(accesses, QUESTION_VARIABLE, "HOME");
		accesses_look(accesses, QUESTION_VARIABLE, "XDG_CONFIG_HOME");
	}
}

void wrappers_note_exec(struct trace_context *context, struct tracee *tracee)
{
	struct accesses *accesses = context->accesses;
	const struct tool *tool = identify(context, tracee->pid);
	SCOPED(buf) line = { 0 };
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/cmdline", tracee->pid);
	if (buf_read_file(&line, path, 64 * MIB) < 0 || !buf_text(&line)) {
		tracee_lost(context);
		return;
	}
	struct span arguments = buf_span(&line);
	const char *command = tool->traits & TOOL_SHELL ? shell_command(arguments) : NULL;
	tracee->traits = tool->traits;
	tracee->is_wrapper = tool == &unknown || ((tool->traits & TOOL_SHELL) && !command);
	note_tool(accesses, tool);
	/* GCC's driver turns "native" into options of which this is always one. */
	accesses->depends_on_processor |= tracee->is_wrapper || span_has(arguments, "=native") ||
					  span_has(arguments, "l1-cache-size=");
	if (tracee->is_wrapper)
		embedded_scan_arguments(&accesses->entry->roots, arguments);
	if (tracee->is_wrapper || (command && expands(command))) {
		accesses->depends_on_environment = true;
		wrappers_scan(accesses, arguments);
	}
}

void wrappers_note_read(struct accesses *accesses, const char *path)
{
	/* The C library, interpreters and Open MPI read these as they start. */
	static const char *const harmless[] = { "/proc/self/",
						"/proc/thread-self/",
						"/proc/filesystems",
						"/proc/mounts",
						"/proc/cpuinfo",
						"/proc/stat",
						"/proc/sys/vm/",
						"/proc/sys/crypto/",
						"/proc/sys/kernel/ngroups_max",
						"/sys/kernel/mm/",
						"/sys/devices/system/cpu/",
						"/proc/net/",
						NULL };
	bool of_process =
		text_starts_with(path, "/proc/") && isdigit((uint8_t)path[strlen("/proc/")]);

	if ((text_starts_with(path, "/proc/") || text_starts_with(path, "/sys/")) && !of_process &&
	    !text_starts_with_any(path, harmless))
		entry_refuse(accesses->entry, BYPASS_ENVIRONMENT, "a wrapper reads %s", path);
}

void wrappers_note_preloads(struct accesses *accesses)
{
	static const char *const harmless[] = { "libasan",     "libtsan",     "libubsan",
						"libtcmalloc", "libjemalloc", "libmimalloc",
						"libstdc++",   "libgomp",     "libiomp",
						"libnccl",     NULL };
	char *rest = arena_text(&accesses->entry->arena, process_variable("LD_PRELOAD"));

	for (const char *library; (library = strsep(&rest, " :"));)
		if (*library && !text_starts_with_any(basename(library), harmless))
			accesses->depends_on_environment = true;
}

void wrappers_scan(struct accesses *accesses, struct span text)
{
	static const char *const ways_to_cwd[] = { "PWD",      "pwd",	   "getcwd",
						   "realpath", "readlink", "abspath" };
	char name[VARIABLE_NAME_MAX];

	for (size_t at = 0, len; at < text.len; at += len + 1) {
		for (len = 0; at + len < text.len && is_word_character((char)text.data[at + len]);)
			len++;
		bool expanded = at && (text.data[at - 1] == '$' || text.data[at - 1] == '{');
		if (!len || len >= sizeof(name) || !(isupper(text.data[at]) || expanded))
			continue;
		*(char *)mempcpy(name, text.data + at, len) = 0;
		if (!variable_is_stable(name))
			accesses_look(accesses, QUESTION_VARIABLE, name);
	}
	for (size_t i = 0; i < COUNT_OF(ways_to_cwd); i++)
		accesses->entry->roots.at->embedded |= text_has_word(text, ways_to_cwd[i]);
}

bool wrappers_own_file(const struct access *access)
{
	static const char *const common[] = { "libc.so",  "libc-",	"ld-",
					      "libtinfo", "libselinux", NULL };
	const struct tool *tool = tool_named(basename(access->path));
	char resolved[PATH_MAX];

	if (!access->by_wrapper || !realpath(access->path, resolved))
		return false;
	return !text_starts_with_any(basename(resolved), common) &&
	       !(tool && (tool->traits & TOOL_SHELL));
}
