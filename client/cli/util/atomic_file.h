/* A file that is written bit by bit, and appears whole or not at all. */
#ifndef CUBIND_CLIENT_CLI_UTIL_ATOMIC_FILE_H
#define CUBIND_CLIENT_CLI_UTIL_ATOMIC_FILE_H

#include "proto/util/bytes.h"

#include <limits.h>

struct output_file {
	const char *path;
	int fd;
	char temporary[PATH_MAX + 32]; /* empty if `path` is written directly */
};

/*
 * "-" is standard output; that, and whatever is not a regular file, is written in place. These
 * report their own failures, and return CLI_DONE or CLI_FAILED. Close it even if it did not open.
 */
int output_open(struct output_file *file, const char *path);
int output_write(struct output_file *file, struct span bytes);
/* Keeps the file if `status` is CLI_DONE. */
int output_close(struct output_file *file, int status);

/* Replaces a file whole or not at all; "-" is standard output. Returns as above. */
int cli_write_file(const char *path, struct span bytes);

/* Says so and returns CLI_USAGE if writing to `path` would destroy the file `input`. */
int output_check_spares(const char *path, const char *input);

#endif
