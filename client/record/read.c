#include "client/record/read.h"

#include "client/util/crypto.h"
#include "proto/filemark.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const struct span *record_blob(const struct record *record, const uint8_t *digest)
{
	return table_get(&record->blobs, span_of(digest, DIGEST_SIZE));
}

bool record_has_landmark(const char *dir, uint32_t landmark)
{
	static const char *const names[RECORD_LANDMARKS] = { "cuda_fp16.h", "cub", "crt" };
	char path[PATH_MAX];

	return path_join(path, dir, names[landmark]) == 0 && access(path, F_OK) == 0;
}

struct span record_output_stem(struct span bytes, enum result_part part)
{
	while (part == PART_PTX && bytes.len && bytes.data[bytes.len - 1] == 0)
		bytes.len--;
	return bytes;
}

static int add_blob(struct record *record, struct span contents)
{
	uint8_t digest[DIGEST_SIZE];

	sha256_of(digest, contents);
	table_put(&record->blobs, &record->arena, span_of(digest, DIGEST_SIZE),
		  ARENA_NEW(&record->arena, contents));
	return record->arena.failed ? -ENOMEM : 0;
}

/* In the file, each in-memory header and link input is a digest. */
static int parse_request(struct record *record, struct request *request, struct span bytes)
{
	struct why ignored;
	int r = request_decode(request, bytes, &ignored);

	if (r < 0)
		return r;
	struct request_item *items =
		arena_array(&record->arena, request->item_count, sizeof(*items));
	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < request->item_count; i++) {
		items[i] = request->items[i];
		const struct span *contents = items[i].data.len == DIGEST_SIZE
						      ? record_blob(record, items[i].data.data)
						      : NULL;
		if (!contents)
			return -EBADMSG;
		items[i].data = *contents;
	}
	request->items = items;
	if (request_type(request)->client_made || strlen(request->compiler) >= COMPILER_ID_SIZE ||
	    strlen(request->cwd) >= PATH_MAX)
		return -EBADMSG;
	return request_check_limits(request, &ignored);
}

/* Copies the values of all fields with one tag, each of `size` bytes, into an array. */
static void *gather(struct record *record, struct reader *verdict, struct span bytes, uint32_t tag,
		    size_t size, size_t *count)
{
	struct reader reader = reader_of(bytes);
	struct field field;

	*count = fields_count(bytes, tag);
	char *array = arena_array(&record->arena, *count, size);
	for (char *at = array; at && field_next(&reader, &field);) {
		if (field.tag == tag) {
			field_copy(&reader, &field, at, size);
			at += size;
		}
	}
	verdict->bad |= reader.bad;
	return array;
}

static bool references_hold(const struct record_call *call, size_t index)
{
	const struct request *request = &call->request;

	for (size_t i = 0; i < call->feed_count; i++) {
		const struct record_feed *feed = &call->feeds[i];
		if (!request_type(request)->links || feed->item >= request->item_count ||
		    feed->call >= index || feed->part < PART_CUBIN || feed->part >= PART_COUNT)
			return false;
	}
	for (size_t i = 0; i < call->toolkit_dir_count; i++)
		if (call->toolkit_dirs[i].option >= request->option_count ||
		    call->toolkit_dirs[i].landmark >= RECORD_LANDMARKS)
			return false;
	return call->default_includes <= request->option_count &&
	       call->toolkit_dir_count <= request->option_count &&
	       call->feed_count <= request->item_count;
}

static int parse_call(struct record *record, struct span bytes)
{
	size_t index = record->call_count++;
	struct record_call *call = &record->calls[index];
	struct reader verdict = { 0 };
	struct span request, files;

	fields_find(bytes, CALL_TAG_REQUEST, &request);
	fields_find(bytes, CALL_TAG_FILES, &files);
	int r = parse_request(record, &call->request, request);
	if (r == 0)
		r = trace_decode(&call->files, files);
	if (r < 0)
		return r;

	call->library = fields_text(bytes, CALL_TAG_LIBRARY);
	call->obstacle = fields_text(bytes, CALL_TAG_OBSTACLE);
	call->identity = fields_text(bytes, CALL_TAG_IDENTITY);
	call->release = (uint16_t)fields_number(bytes, CALL_TAG_RELEASE, 0);
	call->flags = (unsigned)fields_number(bytes, CALL_TAG_FLAGS, 0);
	call->micros = (uint32_t)fields_number(bytes, CALL_TAG_MICROS, 0);
	call->has_default_includes = fields_count(bytes, CALL_TAG_DEFAULT_INCLUDES) > 0;
	call->default_includes = fields_number(bytes, CALL_TAG_DEFAULT_INCLUDES, 0);
	call->feeds = gather(record, &verdict, bytes, CALL_TAG_FEED, sizeof(*call->feeds),
			     &call->feed_count);
	call->toolkit_dirs = gather(record, &verdict, bytes, CALL_TAG_TOOLKIT_DIR,
				    sizeof(*call->toolkit_dirs), &call->toolkit_dir_count);
	if (record->arena.failed)
		return -ENOMEM;
	return !verdict.bad && call->library && strlen(call->library) < PATH_MAX &&
			       references_hold(call, index)
		       ? 0
		       : -EBADMSG;
}

/* An appended run may add the command to an entry that an earlier release only named. */
static int parse_entry(struct record *record, struct span bytes)
{
	struct record_entry entry = { .compiler = fields_text(bytes, ENTRY_TAG_COMPILER),
				      .input = fields_text(bytes, ENTRY_TAG_INPUT),
				      .is_optional = fields_count(bytes, ENTRY_TAG_OPTIONAL) };
	struct span command;

	if (!fields_find(bytes, ENTRY_TAG_NAME, &entry.name) ||
	    entry.name.len != (size_t)2 * DIGEST_SIZE || !entry.compiler || !entry.input)
		return -EBADMSG;
	int r = fields_find(bytes, ENTRY_TAG_COMMAND, &command)
			? command_parse(&entry.command, record, command)
			: 0;
	struct record_entry *place = table_get(&record->entries_by_name, entry.name);
	if (!place) {
		place = &record->entries[record->entry_count++];
		table_put(&record->entries_by_name, &record->arena, entry.name, place);
	}
	*place = entry;
	return record->arena.failed ? -ENOMEM : r;
}

static int parse_body(struct record *record, struct span body)
{
	struct reader reader = reader_of(body);
	struct field field;
	int r = 0;

	record->calls = arena_array(&record->arena, fields_count(body, RECORD_TAG_CALL),
				    sizeof(*record->calls));
	record->entries = arena_array(&record->arena, fields_count(body, RECORD_TAG_ENTRY),
				      sizeof(*record->entries));
	if (record->arena.failed)
		return -ENOMEM;
	while (r == 0 && field_next(&reader, &field)) {
		if (field.tag == RECORD_TAG_BLOB)
			r = add_blob(record, field_terminated(&reader, &field));
		else if (field.tag == RECORD_TAG_CALL)
			r = parse_call(record, field.value);
		else if (field.tag == RECORD_TAG_ENTRY)
			r = parse_entry(record, field.value);
	}
	return r == 0 && reader.bad ? -EBADMSG : r;
}

int record_parse(struct record *record, struct span bytes, struct why *why)
{
	uint8_t digest[DIGEST_SIZE];
	int r = filemark_check(bytes, FILEMARK_RECORD, why);

	if (r < 0 || (r = crypto_load(why)) < 0)
		return r;
	if (bytes.len < FILEMARK_SIZE + DIGEST_SIZE)
		return why_set(why, -EBADMSG, "is damaged: it is cut short");
	size_t covered = bytes.len - DIGEST_SIZE;
	sha256_of(digest, span_of(bytes.data, covered));
	if (memcmp(digest, bytes.data + covered, DIGEST_SIZE) != 0)
		return why_set(why, -EBADMSG, "is damaged or cut short: its checksum is wrong");

	r = parse_body(record, span_of(bytes.data + FILEMARK_SIZE, covered - FILEMARK_SIZE));
	if (r == -ENOMEM)
		return why_set(why, r, "does not fit in memory");
	if (r < 0)
		return why_set(why, -EBADMSG, "is damaged: it is malformed at request %zu",
			       record->call_count);
	return 0;
}

/* The mark is read first, so that a wrong file is refused at once however large it is. */
static int read_record(struct buf *out, int fd, struct why *why)
{
	int r = buf_read_fd(out, fd, FILEMARK_SIZE);

	if (r == -EFBIG && filemark_check(buf_span(out), FILEMARK_RECORD, why) < 0)
		return 0;
	return r == -EFBIG ? buf_read_fd(out, fd, LIMIT_RECORD) : r;
}

bool record_file_is_trusted(int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || (st.st_uid != 0 && st.st_uid != geteuid()))
		return false;
	bool is_own_group = st.st_gid == 0 || st.st_gid == getegid();
	return !(st.st_mode & (is_own_group ? S_IWOTH : S_IWOTH | S_IWGRP));
}

int record_load(struct record *record, const char *path, struct why *why)
{
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int r = fd < 0 ? -errno : read_record(&record->storage, fd, why);

	if (r < 0)
		return why_set(why, r, "cannot read %s: %s", path, strerror(-r));
	record->is_trusted = record_file_is_trusted(fd);
	r = record_parse(record, buf_span(&record->storage), why);
	return r < 0 ? why_set(why, r, "%s %s", path, why->text) : 0;
}

void record_deinit(struct record *record)
{
	for (size_t i = 0; i < record->call_count; i++) {
		request_deinit(&record->calls[i].request);
		trace_deinit(&record->calls[i].files);
	}
	arena_deinit(&record->arena);
	buf_deinit(&record->storage);
	*record = (struct record){ 0 };
}
