/*
 * Files of options, as CMake writes with a tree's include directories. The words of a plain one go
 * into the key in place of its digest, so that its paths can be virtual too.
 */
#ifndef CUBIND_CLIENT_PROGRAM_RESPONSE_FILE_H
#define CUBIND_CLIENT_PROGRAM_RESPONSE_FILE_H

#include "client/program/invocation.h"

struct response_file {
	const struct response_file *next;
	const char *path;
	struct span text;
};

/* Inserts each plain file's words after the option that names it, and notes it in the call. */
void response_files_expand(struct invocation *call, struct request *arguments);

/* Whether the path is that of an expanded file. It refuses the run if the file has changed. */
bool response_file_check(struct invocation *call, const char *path);

#endif
