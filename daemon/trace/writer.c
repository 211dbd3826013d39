#include "daemon/trace/writer.h"

#include "daemon/util/alloc.h"
#include "proto/limits.h"

#include <stdlib.h>

#define NO_STEP UINT32_MAX

/* One file or directory, however many paths lead to it. */
struct identity {
	struct stamp stamp;
	uint32_t number;
	uint32_t first_step;
};

/* NULL if there is nothing at the path. */
static struct identity *identity_of(struct trace_writer *writer, const struct stamp *stamp)
{
	if (stamp->kind != PATH_FILE && stamp->kind != PATH_DIRECTORY)
		return NULL;

	struct identity *identity = table_get(&writer->identities, stamp_identity(stamp));
	if (!identity) {
		identity = must(malloc(sizeof(*identity)));
		*identity = (struct identity){ *stamp, (uint32_t)writer->identities.count + 1,
					       NO_STEP };
		must_succeed(
			table_add(&writer->identities, stamp_identity(&identity->stamp), identity));
	}
	return identity;
}

uint32_t trace_writer_number_of(struct trace_writer *writer, const struct stamp *stamp)
{
	const struct identity *identity = identity_of(writer, stamp);

	return identity ? identity->number : 0;
}

bool trace_writer_add(struct trace_writer *writer, const char *path, const struct stamp *stamp,
		      const uint8_t *digest)
{
	struct trace_step step = { path, digest, (enum path_kind)stamp->kind, writer->count };
	struct identity *identity = identity_of(writer, stamp);

	if (identity && identity->first_step == NO_STEP) {
		identity->first_step = writer->count;
	} else if (identity) {
		step.same_as = identity->first_step;
		writer->met_a_file_twice |= step.kind == PATH_FILE;
	}
	if (step.kind == PATH_FILE && !digest)
		step.kind = PATH_UNREAD;
	writer->read_a_file |= digest != NULL;
	trace_put_step(&writer->steps, &step);
	return ++writer->count <= LIMIT_LOOKUPS && writer->steps.len <= LIMIT_TRACE &&
	       !writer->steps.failed;
}

struct span trace_writer_trace(const struct trace_writer *writer, bool tried_to_open)
{
	/* A worker that has read no client's file cannot have been subverted by one. */
	if (!tried_to_open && !writer->read_a_file && !writer->met_a_file_twice)
		return span_of(NULL, 0);
	return buf_span(&writer->steps);
}

void trace_writer_deinit(struct trace_writer *writer)
{
	buf_deinit(&writer->steps);
	table_deinit(&writer->identities, free);
}
