/* From a program's arguments and variables to its canonical request. See docs/interception.md. */
#ifndef CUBIND_CLIENT_PROGRAM_INVOCATION_H
#define CUBIND_CLIENT_PROGRAM_INVOCATION_H

#include "client/entry/entry.h"

/* Set `path` and `argv`, and initialise the entry. */
struct invocation {
	const char *path;
	char *const *argv;
	struct entry entry;

	/* Real paths, each NULL if the program is to choose. */
	const char *output;
	const char *depfile;
	const char *output_dir;
	const char *first_input;
	bool writes_depfile;

	const char **inputs; /* real paths, one for each of the request's items */
	const char **variables; /* the request's, with values in place of their digests */
	const struct response_file *response_files;
};

/* Fills in the entry's request and roots, or refuses it. */
void invocation_read(struct invocation *call);

/* Where the tools make their temporary files. */
const char *temporary_dir(void);

#endif
