/* From a program's arguments and variables to its canonical request. See docs/interception.md. */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_INVOCATION_H
#define CUBIND_CLIENT_CLI_PROGRAM_INVOCATION_H

#include "client/cache/resolve.h"
#include "client/cli/program/view.h"
#include "compiler/compiler.h"

/* Set the first three members. */
struct invocation {
	const struct compiler *compiler;
	const char *path;
	char *const *argv;

	struct request request;
	struct root_map roots;
	struct program_view view;
	struct arena arena;

	/* Real paths, each NULL if the program is to choose. */
	const char *output;
	const char *depfile;
	const char *output_dir;
	const char *first_input;
	bool writes_depfile;

	const char **inputs; /* real paths, one for each of the request's items */
	const char **variables; /* the request's, with values in place of their digests */
	const struct response_file *response_files;

	/* The first reason for which this run cannot be cached; its bypass is 0 if there is none.
	 */
	struct refusal refusal;
};

/* Returns false with a refusal. Deinit it either way. */
bool invocation_read(struct invocation *call);
void invocation_deinit(struct invocation *call);

/* Keeps the first reason given. Returns false. */
bool invocation_refuse(struct invocation *call, enum bypass bypass, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Where the tools make their temporary files. */
const char *temporary_dir(void);

#endif
