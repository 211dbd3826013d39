/* Writes a trace from the answers that a worker is given. */
#ifndef CUBIND_DAEMON_TRACE_WRITER_H
#define CUBIND_DAEMON_TRACE_WRITER_H

#include "proto/util/table.h"
#include "proto/trace.h"

/* All zero is an empty one. */
struct trace_writer {
	struct buf steps;
	uint32_t count;
	struct table identities;
	bool read_a_file;
	bool met_a_file_twice;
};

/* Equal for paths that are one file or directory, and 0 where there is neither. */
uint32_t trace_writer_number_of(struct trace_writer *writer, const struct stamp *stamp);

/* Adds a step; `digest` is NULL unless the contents were read. Returns false past the limits. */
bool trace_writer_add(struct trace_writer *writer, const char *path, const struct stamp *stamp,
		      const uint8_t *digest);

/*
 * The encoded trace. It is empty if the compile only looked at its own name and directories and
 * never tried to open a file, since those answers then change nothing.
 */
struct span trace_writer_trace(const struct trace_writer *writer, bool tried_to_open);

void trace_writer_deinit(struct trace_writer *writer);

#endif
