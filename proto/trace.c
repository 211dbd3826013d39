/* A step is a field tagged with its kind: same_as (32 bits), a file's digest, the path. */
#include "proto/trace.h"

#include "proto/limits.h"
#include "proto/roots.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void trace_put_step(struct buf *out, const struct trace_step *step)
{
	size_t opened = field_open(out, step->kind);

	buf_append(out, &step->same_as, sizeof(step->same_as));
	if (step->kind == PATH_FILE)
		buf_append(out, step->digest, DIGEST_SIZE);
	buf_append(out, step->path, strlen(step->path) + 1);
	field_close(out, opened);
}

static bool decode_step(struct trace_step *step, size_t index, struct reader *reader,
			struct field *field)
{
	size_t fixed = sizeof(step->same_as) + (field->tag == PATH_FILE ? DIGEST_SIZE : 0);

	if (field->tag < PATH_ABSENT || field->tag > PATH_DENIED || field->value.len <= fixed ||
	    field->value.len > fixed + LIMIT_PATH)
		return false;
	step->kind = (enum path_kind)field->tag;
	memcpy(&step->same_as, field->value.data, sizeof(step->same_as));
	step->digest = step->kind == PATH_FILE ? field->value.data + sizeof(step->same_as) : NULL;
	field->value = span_of(field->value.data + fixed, field->value.len - fixed);
	step->path = field_text(reader, field);
	return step->same_as <= index;
}

int trace_decode(struct trace *trace, struct span bytes)
{
	struct reader reader = reader_of(bytes);
	struct field field;
	size_t count = 0;

	*trace = (struct trace){ 0 };
	while (field_next(&reader, &field))
		count++;
	if (reader.bad || count > LIMIT_LOOKUPS || bytes.len > LIMIT_TRACE)
		return -EBADMSG;
	if (count == 0)
		return 0;
	trace->steps = calloc(count, sizeof(*trace->steps));
	if (!trace->steps)
		return -ENOMEM;

	reader = reader_of(bytes);
	for (; field_next(&reader, &field); trace->count++)
		if (!decode_step(&trace->steps[trace->count], trace->count, &reader, &field))
			reader.bad = true;
	if (reader.bad) {
		trace_deinit(trace);
		return -EBADMSG;
	}
	return 0;
}

void trace_deinit(struct trace *trace)
{
	free(trace->steps);
	*trace = (struct trace){ 0 };
}

struct span stamp_identity(const struct stamp *stamp)
{
	return span_of((const char *)stamp + offsetof(struct stamp, device),
		       sizeof(stamp->device) + sizeof(stamp->inode));
}

bool stamp_split(struct span file, struct stamp *stamp, struct span *contents)
{
	if (file.len < sizeof(*stamp))
		return false;
	memcpy(stamp, file.data, sizeof(*stamp));
	*contents = span_of(file.data + sizeof(*stamp), file.len - sizeof(*stamp));
	return contents->len <= (stamp->kind == PATH_FILE ? LIMIT_HEADER : 0);
}

bool trace_reads_under(const struct trace *trace, size_t root)
{
	for (const struct trace_step *step = trace->steps; step < trace->steps + trace->count;
	     step++) {
		struct root_name name = root_name_parse_text(step->digest ? step->path : "");
		if (name.len && name.index == root && step->path[name.len])
			return true;
	}
	return false;
}
