/*
 * The programs that a compiler runs, and whose use of variables and files is known. Any other
 * program is a wrapper, and may depend on anything.
 */
#ifndef CUBIND_COMPILER_TOOLS_H
#define CUBIND_COMPILER_TOOLS_H

#include "proto/util/bytes.h"

enum tool_trait {
	TOOL_PREPROCESSES = 1 << 0,
	TOOL_KEEPS_EMPTY_OUTPUT = 1 << 1, /* it replaces an existing output, unless that is empty */
	TOOL_ASSEMBLES = 1 << 2, /* it opens files that string literals name */
	TOOL_RECORDS_FILE_TIMES = 1 << 3, /* of the files that it looks at and does not open */
	TOOL_SHELL = 1 << 4,
	TOOL_COMPILER_CACHE = 1 << 5, /* it runs the next program of its name on PATH */
	TOOL_REPORTS_CLOCK = 1 << 6,
	TOOL_REPORTS_MACHINE = 1 << 7, /* from system calls that are not traced */
	TOOL_LINKS = 1 << 8, /* it opens its inputs without O_CLOEXEC, as the loader never does */
};

struct tool {
	const char *stem;
	const char *signature; /* a text in the real program that a wrapper of its name lacks */
	unsigned traits;
};

/* By a file's base name; or NULL. */
const struct tool *tool_named(const char *name);

/* Whether the name is `stem`, perhaps with a target before it and a version after it. */
bool tool_name_has_stem(const char *name, const char *stem);

#endif
