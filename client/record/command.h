/* A run of a program, as a record has it. docs/formats.md gives the layout. */
#ifndef CUBIND_CLIENT_RECORD_COMMAND_H
#define CUBIND_CLIENT_RECORD_COMMAND_H

#include "compiler/compiler.h"
#include "proto/trace.h"

#include <sys/types.h>

struct record;

/* A directory, a link or a regular file. */
struct command_file {
	const char *path; /* absolute */
	mode_t mode;
	const char *target; /* of a link; or NULL */
	const struct span *contents; /* NULL for a file that was only looked at */
	uint64_t size;
	int64_t time; /* in seconds */
	bool is_installed; /* it gives way to a file that the disk has there */
};

/* What the entry depends on and the record does not hold: a question of questions.h. */
struct command_condition {
	const char *question;
	const uint8_t *digest; /* of its answer */
};

struct record_command {
	const struct compiler *compiler;
	const char *program;
	const char *cwd;
	const char **arguments; /* from argv[0] to NULL */
	const char **variables; /* to NULL; a name alone is that of one whose value is left out */
	struct command_condition *conditions;
	size_t condition_count;
	struct command_file *files; /* each after those that lead to it */
	size_t file_count;
	uint64_t micros;
	bool failed;
};

/*
 * Returns 0, -EBADMSG or -ENOMEM. *out is in the record's arena; or NULL for the command of a
 * program that this release does not know.
 */
int command_parse(struct record_command **out, struct record *record, struct span bytes);

/* Its arguments as options, for option_next. */
struct request command_options(const struct record_command *command);

#endif
