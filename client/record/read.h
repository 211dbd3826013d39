/*
 * Reads a record, which is untrusted input. docs/formats.md gives the layout.
 *
 * A record keeps each call as its caller made it, with real paths, and nothing of how requests are
 * made canonical or keyed. So it outlives changes to those.
 */
#ifndef CUBIND_CLIENT_RECORD_READ_H
#define CUBIND_CLIENT_RECORD_READ_H

#include "client/cache/recorder.h"
#include "client/record/command.h"
#include "proto/limits.h"
#include "proto/util/table.h"

#define LIMIT_RECORD (8192 * MIB)

enum record_tag {
	RECORD_TAG_BLOB = 1, /* a header or a link input, then a NUL; found by its digest */
	RECORD_TAG_CALL = 2, /* enum call_tag */
	RECORD_TAG_ENTRY = 3, /* enum entry_tag */
};

/* A link input that an earlier call made. Lies in the file as it does here. */
struct record_feed {
	uint32_t item;
	uint32_t call;
	uint32_t part; /* enum result_part */
};

/* An option that names an include directory of the call's own toolkit. Likewise. */
struct record_toolkit_dir {
	uint32_t option;
	uint32_t landmark; /* which of them it is: an index for record_has_landmark */
};

#define RECORD_LANDMARKS 3

struct record_call {
	struct request request;
	const char *library;
	const char *obstacle; /* or NULL */
	const char *identity; /* or NULL */
	unsigned release;
	unsigned flags; /* enum call_flag */
	uint64_t micros;
	struct trace files;
	struct record_feed *feeds;
	size_t feed_count;
	struct record_toolkit_dir *toolkit_dirs;
	size_t toolkit_dir_count;
	bool has_default_includes; /* libcubind added its toolkit's directories, if it had any */
	size_t default_includes;
};

struct record_entry {
	struct span name;
	const char *compiler;
	const char *input;
	struct record_command *command; /* or NULL */
	bool is_optional;
};

/* All zero is an empty record. */
struct record {
	const char *path; /* as it was given on the command line; or NULL */
	bool is_trusted; /* its commands may be run: see record_file_is_trusted */
	struct record_call *calls;
	size_t call_count;
	struct record_entry *entries;
	size_t entry_count;
	struct table entries_by_name;
	struct table blobs;
	struct arena arena;
	struct buf storage;
};

/* Return 0 or -errno; deinit the record either way. record_parse borrows the bytes. */
int record_load(struct record *record, const char *path, struct why *why);
int record_parse(struct record *record, struct span bytes, struct why *why);
void record_deinit(struct record *record);

/* Whether this user or root owns the open file, and no group but theirs can write to it. */
bool record_file_is_trusted(int fd);

/* The contents with that digest, or NULL. */
const struct span *record_blob(const struct record *record, const uint8_t *digest);

/* Whether a toolkit's include directory holds the runtime's headers (0), CCCL (1) or crt/ (2). */
bool record_has_landmark(const char *dir, uint32_t landmark);

/* PTX is given to a linker with or without its NUL, and is the same output either way. */
struct span record_output_stem(struct span bytes, enum result_part part);

#endif
