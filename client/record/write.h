/* Makes a record out of the spool that a command's processes have written to. */
#ifndef CUBIND_CLIENT_RECORD_WRITE_H
#define CUBIND_CLIENT_RECORD_WRITE_H

#include "client/record/read.h"

/* Starts out all zero. */
struct assembly {
	struct buf bytes; /* of the record */
	size_t spooled; /* calls and entries, whether or not the base had them */
	bool lost; /* some could not be written down */
	bool is_foreign; /* the spool has a file that record_file_is_trusted refuses */
};

/*
 * The record has all of `base`, which may be empty, and then what is new. Each warning is appended
 * with a NUL after it. Returns 0 or -errno.
 */
int record_assemble(struct assembly *out, const char *spool, const struct record *base,
		    struct buf *warnings, struct why *why);

/* As record_load, but it also takes the spool of a run that was killed. */
int record_open(struct record *record, const char *path, struct buf *warnings, struct why *why);

#endif
