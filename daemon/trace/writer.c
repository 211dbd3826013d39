#include "daemon/trace/writer.h"

#include "daemon/util/base.h"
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
static struct identity *identity_of(struct tracer *tracer, const struct stamp *stamp)
{
	if (stamp->kind != PATH_FILE && stamp->kind != PATH_DIRECTORY)
		return NULL;

	struct identity *identity = table_get(&tracer->identities, stamp_identity(stamp));
	if (!identity) {
		identity = must(malloc(sizeof(*identity)));
		*identity = (struct identity){ *stamp, (uint32_t)tracer->identities.count + 1,
					       NO_STEP };
		must_succeed(
			table_add(&tracer->identities, stamp_identity(&identity->stamp), identity));
	}
	return identity;
}

uint32_t tracer_number_of(struct tracer *tracer, const struct stamp *stamp)
{
	const struct identity *identity = identity_of(tracer, stamp);

	return identity ? identity->number : 0;
}

bool tracer_add(struct tracer *tracer, const char *path, const struct stamp *stamp,
		const uint8_t *digest)
{
	struct trace_step step = { path, digest, (enum path_kind)stamp->kind, tracer->count };
	struct identity *identity = identity_of(tracer, stamp);

	if (identity && identity->first_step == NO_STEP) {
		identity->first_step = tracer->count;
	} else if (identity) {
		step.same_as = identity->first_step;
		tracer->met_a_file_twice |= step.kind == PATH_FILE;
	}
	if (step.kind == PATH_FILE && !digest)
		step.kind = PATH_UNREAD;
	tracer->read_a_file |= digest != NULL;
	trace_put_step(&tracer->steps, &step);
	return ++tracer->count <= LIMIT_LOOKUPS && tracer->steps.len <= LIMIT_TRACE &&
	       !tracer->steps.failed;
}

struct span tracer_trace(const struct tracer *tracer, bool tried_to_open)
{
	/* A worker that has read no client's file cannot have been subverted by one. */
	if (!tried_to_open && !tracer->read_a_file && !tracer->met_a_file_twice)
		return span_of(NULL, 0);
	return buf_span(&tracer->steps);
}

void tracer_deinit(struct tracer *tracer)
{
	buf_deinit(&tracer->steps);
	table_deinit(&tracer->identities, free);
}
