/*
 * Reads just enough of a compiler's options to cache them. Anything else passes by
 * untouched, and the compiler stays the judge of what is valid.
 */
#ifndef CUBIND_COMPILER_OPTIONS_H
#define CUBIND_COMPILER_OPTIONS_H

#include "proto/request.h"

enum option_role {
	OPTION_OTHER,
	OPTION_ARCH,
	OPTION_INCLUDE_DIR,
	OPTION_PRE_INCLUDE,
	OPTION_DEFINE,
	OPTION_DEBUG_INFO, /* paths reach the output, and tools need the real ones */
	OPTION_RELOCATABLE,
	OPTION_LTO,
	OPTION_OPTIX,
	OPTION_BUNDLED_HEADERS, /* installs headers in a directory, and searches them */
	OPTION_PCH_HINT, /* automatic precompiled headers: faster, with the same output */
	OPTION_UNCACHEABLE, /* writes a file, reports timings, or reads a precompiled header */

	/* Only programs have these. */
	OPTION_MODE, /* says what to make, and that is cached */
	OPTION_UNTOUCHED, /* asks for something other than a compile */
	OPTION_LIBRARY_DIR,
	OPTION_OUTPUT,
	OPTION_OUTPUT_DIR,
	OPTION_DEPENDENCIES, /* writes a depfile as it compiles */
	OPTION_DEPFILE, /* or any other text that is written beside the output */
	OPTION_DEPFILE_TARGET,
	OPTION_OPTIONS_FILE,
	OPTION_LANGUAGE, /* its inputs may then have any name */
	OPTION_THREADS, /* changes only the time taken */
	OPTION_PREFIX_MAP, /* OLD=NEW: paths under OLD reach the output as paths under NEW */
	OPTION_FORWARDED, /* its value is options for another program */
};

enum option_form {
	FORM_FLAG, /* -x */
	FORM_EQUALS, /* -x, or -x=v */
	FORM_VALUE, /* -x=v, or -x and v as two strings */
	FORM_JOINED, /* those, -xv and "-x v" */
	FORM_ATTACHED, /* -xv, or -x and v as two strings; any "=" is part of v */
	FORM_PREFIX, /* whatever begins with -x */
};

struct option_rule {
	const char *name; /* or a name with one dash, a space, and its twin with two */
	enum option_form form;
	enum option_role role;
};

struct option_use {
	enum option_role role;
	size_t first; /* index of the string that names the option */
	size_t last; /* of the string that holds its value: `first`, or the one after */
	const char *value; /* inside options[last], as the compiler reads it; NULL if it has none */
	size_t value_len;
};

/* Steps through a request's options: start with *cursor = 0. */
bool option_next(const struct request *request, size_t *cursor, struct option_use *use);

/* Finds the last option with that role, which is the one that counts. `use` may be NULL. */
bool option_find(const struct request *request, enum option_role role, struct option_use *use);

#endif
