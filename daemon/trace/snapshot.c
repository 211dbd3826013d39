#include "daemon/trace/snapshot.h"

#include "proto/limits.h"
#include "proto/message.h"

#define SNAPSHOT_MAX (48 * MIB)

struct noted_file {
	struct stamp stamp;
	struct span contents;
};

static const struct noted_file unknown = { .stamp.kind = PATH_ODD };

void snapshot_deinit(struct snapshot *snapshot)
{
	table_deinit(&snapshot->files, NULL);
	arena_deinit(&snapshot->arena);
	*snapshot = (struct snapshot){ 0 };
}

void snapshot_note(struct snapshot *snapshot, const char *path, const struct stamp *stamp,
		   struct span contents)
{
	struct arena *arena = &snapshot->arena;
	struct span key = span_of_text(path);

	snapshot->bytes += sizeof(struct noted_file) + key.len + contents.len;
	if (snapshot->bytes > SNAPSHOT_MAX)
		return;
	struct noted_file *file = arena_array(arena, 1, sizeof(*file));
	key.data = (const uint8_t *)arena_copy(arena, key);
	contents.data = (const uint8_t *)arena_copy(arena, contents);
	if (arena->failed)
		return;
	*file = (struct noted_file){ *stamp, contents };
	file->stamp.size = contents.len;
	table_remove(&snapshot->files, key);
	table_add(&snapshot->files, key, file);
}

static const struct noted_file *find(const struct snapshot *snapshot, const char *path)
{
	const struct noted_file *file = table_get(&snapshot->files, span_of_text(path));

	return file ? file : &unknown;
}

const struct stamp *snapshot_stamp(const struct snapshot *snapshot, const char *path)
{
	return &find(snapshot, path)->stamp;
}

bool snapshot_next(const struct snapshot *snapshot, size_t *cursor, struct span *contents)
{
	for (const struct noted_file *file; (file = table_next(&snapshot->files, cursor));) {
		*contents = file->contents;
		if (contents->data)
			return true;
	}
	return false;
}

void snapshot_answer(const struct snapshot *snapshot, const struct field *question, struct buf *out)
{
	struct reader paths = reader_of(question->value);
	bool reading = question->tag == MSG_READ;
	size_t frame = field_open(out, reading ? MSG_CONTENTS : MSG_STAMPS);

	for (struct field path; field_next(&paths, &path);) {
		const struct noted_file *file = find(snapshot, field_text(&paths, &path));
		if (reading && file->stamp.kind == PATH_FILE && !file->contents.data)
			file = &unknown;
		size_t opened = field_open(out, reading ? TAG_FILE : TAG_STAMPS);
		buf_append(out, &file->stamp, sizeof(file->stamp));
		if (reading)
			buf_append(out, file->contents.data, file->contents.len);
		field_close(out, opened);
	}
	field_close(out, frame);
}
