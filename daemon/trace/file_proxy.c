#include "daemon/trace/file_proxy.h"

#include "daemon/trace/stat_cache.h"
#include "proto/worker.h"
#include "proto/limits.h"
#include "daemon/util/alloc.h"

#include <errno.h>
#include <string.h>

/* What the client has at a path. */
struct finding {
	struct stamp stamp; /* its `size` is that of the contents read */
	uint8_t digest[DIGEST_SIZE];
	bool read;
	const char *path; /* of a guess */
};

void file_proxy_deinit(struct file_proxy *proxy)
{
	trace_writer_deinit(&proxy->writer);
	trace_writer_deinit(&proxy->unused);
	blob_unref(proxy->question);
	table_deinit(&proxy->guesses, NULL);
	arena_deinit(&proxy->arena);
}

/* NULL at the end, or with reader->bad set. */
static const char *next_path(struct reader *reader)
{
	struct field field;

	if (!field_next(reader, &field))
		return NULL;
	const char *path = field_text(reader, &field);
	reader->bad |= field.tag != TAG_PATH || field.value.len > LIMIT_PATH;
	return reader->bad ? NULL : path;
}

bool file_proxy_admits(const struct file_proxy *proxy, uint32_t type, size_t len)
{
	bool known = type == MSG_STAT || type == MSG_READ || type == MSG_USED || type == MSG_RESULT;

	/* One thread may fail while another waits for an answer; nothing else comes out of turn. */
	return (type == MSG_FAILURE || (known && !proxy->question)) &&
	       len <= MIB + (type == MSG_RESULT ? LIMIT_RESULT : 0);
}

int file_proxy_question(struct file_proxy *proxy, const struct field *question,
			struct connection *client)
{
	struct reader reader = reader_of(question->value);
	struct buf frame = { 0 };
	size_t count = 0;

	while (next_path(&reader))
		count++;
	if (reader.bad || count == 0 || (question->tag == MSG_STAT && count > 1))
		return -EBADMSG;
	proxy->question = must(blob_new(question->value));
	field_put(&frame, question->tag, question->value);
	connection_question(client, question->tag, &frame);
	return 0;
}

static bool traceable(const struct stamp *stamp)
{
	return stamp->kind >= PATH_ABSENT && stamp->kind < PATH_ODD && stamp->kind != PATH_UNREAD;
}

static int trace(struct file_proxy *proxy, const char *path, const struct finding *found)
{
	if (!traceable(&found->stamp))
		return FAILURE_UNCACHEABLE;
	proxy->bytes_traced += found->stamp.size;
	return trace_writer_add(&proxy->writer, path, &found->stamp,
				found->read ? found->digest : NULL)
		       ? 0
		       : FAILURE_LIMIT;
}

static int keep_guess(struct file_proxy *proxy, const char *path, const struct finding *found)
{
	struct span key = span_of_text(path);

	proxy->guessed_bytes += key.len + GUESS_OVERHEAD;
	if (proxy->guessed_bytes > GUESSED_BYTES_MAX || table_get(&proxy->guesses, key))
		return FAILURE_LIMIT;
	struct finding *guess = must(arena_copy(&proxy->arena, span_of(found, sizeof(*found))));
	guess->path = must(arena_copy(&proxy->arena, key));
	must_succeed(table_add(&proxy->guesses, span_of_text(guess->path), guess));
	return 0;
}

bool file_proxy_pause(struct file_proxy *proxy)
{
	size_t cursor = 0;
	bool fits = true;

	for (const struct finding *guess; (guess = table_next(&proxy->guesses, &cursor));)
		if (guess->read)
			fits &= trace_writer_add(&proxy->unused, guess->path, &guess->stamp,
						 guess->digest);
	table_deinit(&proxy->guesses, NULL);
	proxy->guessed_bytes = 0;
	return fits;
}

/* The worker learns no more of a file than a trace would say. */
static void put_file(struct file_proxy *proxy, struct buf *reply, const struct finding *found,
		     struct span contents)
{
	struct stamp stamp = { .kind = traceable(&found->stamp) ? found->stamp.kind : PATH_ODD,
			       .inode = trace_writer_number_of(&proxy->writer, &found->stamp),
			       .size = found->stamp.size };
	size_t opened = field_open(reply, TAG_FILE);

	memcpy(&stamp.mount, found->digest, sizeof(stamp.mount));
	buf_append(reply, &stamp, sizeof(stamp));
	buf_append(reply, contents.data, contents.len);
	field_close(reply, opened);
}

int file_proxy_answer(struct file_proxy *proxy, const struct field *answer,
		      struct connection *client, struct channel *worker)
{
	struct reader paths = reader_of(blob_span(proxy->question)),
		      files = reader_of(answer->value);
	bool reading = answer->tag == MSG_CONTENTS;
	SCOPED(buf) reply = { 0 };
	struct field file;
	size_t count = 0;
	int r = 0;

	size_t frame = field_open(&reply, MSG_CONTENTS);
	while (r == 0 && field_next(&files, &file)) {
		if (file.tag != (reading ? TAG_FILE : TAG_STAMPS))
			continue;
		const char *path = next_path(&paths);
		struct finding found = { 0 };
		struct span contents;
		if (!path || !stamp_split(file.value, &found.stamp, &contents) ||
		    (!reading && contents.len)) {
			r = -EBADMSG;
			break;
		}
		found.read = reading && found.stamp.kind == PATH_FILE;
		if (found.read)
			stat_cache_learn(client, &found.stamp, contents, found.digest);
		found.stamp.size = contents.len;
		r = count++ ? keep_guess(proxy, path, &found) : trace(proxy, path, &found);
		put_file(proxy, &reply, &found, contents);
	}
	field_close(&reply, frame);
	if (r == 0)
		r = count == 0 || files.bad ? -EBADMSG : reply.failed ? FAILURE_BUSY : 0;
	if (r == 0)
		channel_send(worker, buf_span(&reply), NULL);
	blob_unref(proxy->question);
	proxy->question = NULL;
	return r;
}

int file_proxy_used(struct file_proxy *proxy, struct span paths)
{
	struct reader reader = reader_of(paths);
	int r = 0;

	for (const char *path; r == 0 && (path = next_path(&reader));) {
		const struct finding *found = table_remove(&proxy->guesses, span_of_text(path));
		r = found ? trace(proxy, path, found) : -EBADMSG;
	}
	return reader.bad ? -EBADMSG : r;
}
