/* Writes a trace from the answers that a worker is given. */
#ifndef CUBIND_DAEMON_TRACE_WRITER_H
#define CUBIND_DAEMON_TRACE_WRITER_H

#include "proto/util/table.h"
#include "proto/trace.h"

/* All zero is an empty one. */
struct tracer {
	struct buf steps;
	uint32_t count;
	struct table identities;
	bool read_a_file;
	bool met_a_file_twice;
};

/* Equal for paths that are one file or directory, and 0 where there is neither. */
uint32_t tracer_number_of(struct tracer *tracer, const struct stamp *stamp);

/* Adds a step; `digest` is NULL unless the contents were read. Returns false past the limits. */
bool tracer_add(struct tracer *tracer, const char *path, const struct stamp *stamp,
		const uint8_t *digest);

/*
 * The encoded trace. It is empty if the compile only looked at its own name and directories and
 * never tried to open a file, since those answers then change nothing.
 */
struct span tracer_trace(const struct tracer *tracer, bool tried_to_open);

void tracer_deinit(struct tracer *tracer);

#endif
