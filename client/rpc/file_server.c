#include "client/rpc/file_server.h"

#include "proto/limits.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A reply to MSG_READ stops after the file that takes it past this; the daemon asks again. */
#define CONTENTS_BATCH (MIB / 4)

int file_server_stat(struct file_view *files, struct span question, struct buf *out)
{
	size_t count = fields_count(question, TAG_PATH), taken = 0;
	struct reader reader = reader_of(question);
	SCOPED(arena) scratch = { 0 };
	const char **paths = arena_array(&scratch, count, sizeof(*paths));
	struct stamp *stamps = arena_array(&scratch, count, sizeof(*stamps));
	struct field field;

	while (!scratch.failed && field_next(&reader, &field))
		if (field.tag == TAG_PATH)
			paths[taken++] = field_text(&reader, &field);
	if (taken < 2 || !files->stat_many || !files->stat_many(files, paths, taken, stamps))
		for (size_t i = 0; i < taken; i++)
			files->stat(files, paths[i], &stamps[i]);

	size_t frame = field_open(out, MSG_STAMPS);
	field_put(out, TAG_STAMPS, span_of(stamps, taken * sizeof(*stamps)));
	field_close(out, frame);
	return scratch.failed ? -ENOMEM : reader.bad ? -EBADMSG : 0;
}

int file_server_read(struct file_view *files, struct span question, struct buf *out)
{
	struct reader reader = reader_of(question);
	size_t frame = field_open(out, MSG_CONTENTS);
	struct field field;
	char cwd[PATH_MAX];
	bool first = true;

	field_put_text(out, TAG_CWD, getcwd(cwd, sizeof(cwd)));
	while (out->len < CONTENTS_BATCH && !out->failed && field_next(&reader, &field)) {
		struct stamp stamp = { 0 };
		if (field.tag != TAG_PATH)
			continue;
		size_t file = field_open(out, TAG_FILE);
		buf_append(out, &stamp, sizeof(stamp));
		files->read(files, field_text(&reader, &field), &stamp, out);
		if (!out->failed)
			memcpy(out->data + file, &stamp, sizeof(stamp));
		field_close(out, file);
		/* The first path is needed. Others may be guesses, asked again if needed. */
		if (stamp.kind == PATH_ODD && first)
			break;
		files->trouble = 0;
		first = false;
	}
	field_close(out, frame);
	return reader.bad ? -EBADMSG : 0;
}
