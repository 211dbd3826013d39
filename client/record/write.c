#include "client/record/write.h"

#include "client/util/crypto.h"
#include "compiler/options.h"
#include "compiler/toolkit.h"
#include "proto/filemark.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct spooled {
	const char *identity;
	struct span fields;
	uint64_t time;
	bool link;
};

struct output {
	uint32_t call;
	uint32_t part;
};

struct writer {
	const char *spool;
	const struct record *base;
	struct buf *warnings;
	struct table known; /* the base's calls by identity */
	size_t spooled;
	struct buf out;
	struct arena arena;
	struct table blobs; /* the digests that have been dealt with */
	struct table outputs; /* of the calls so far, by the digests of their stems */
	struct toolkit *toolkit; /* of the latest compile, if it is still there; or NULL */
	const char *toolkit_library;
	bool lost;
	bool is_foreign;
};

static int read_spooled(struct writer *writer, struct buf *out, const char *name)
{
	char path[PATH_MAX];
	int r = path_join(path, writer->spool, name);

	out->len = 0;
	if (r < 0)
		return r;
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0)
		return -errno;
	writer->is_foreign |= !record_file_is_trusted(fd);
	return buf_read_fd(out, fd, LIMIT_FRAME + LIMIT_RESULT);
}

static bool has_blob(const struct writer *writer, const uint8_t *digest)
{
	return record_blob(writer->base, digest) ||
	       table_get(&writer->blobs, span_of(digest, DIGEST_SIZE));
}

/* Returns whether the digest is new. */
static bool claim_blob(struct writer *writer, const uint8_t *digest)
{
	return !has_blob(writer, digest) &&
	       table_put(&writer->blobs, &writer->arena, span_of(digest, DIGEST_SIZE), writer);
}

static void put_file(struct writer *writer, const char *path, const uint8_t *wanted)
{
	char name[sizeof(SPOOL_HEADER) + 2 * DIGEST_SIZE];
	uint8_t digest[DIGEST_SIZE];
	SCOPED(buf) contents = { 0 };

	if (has_blob(writer, wanted))
		return;
	hex_encode(stpcpy(name, SPOOL_HEADER), wanted, DIGEST_SIZE);
	bool there = read_spooled(writer, &contents, name) == 0;
	sha256_of(digest, buf_span(&contents));
	if (!there || memcmp(digest, wanted, DIGEST_SIZE) != 0)
		buf_printf(writer->warnings,
			   "%s changed as it was being recorded; prewarm will read it from "
			   "disk%c",
			   path, 0);
	else if (claim_blob(writer, digest))
		field_put_terminated(&writer->out, RECORD_TAG_BLOB, buf_span(&contents));
}

static void put_headers(struct writer *writer, struct span files)
{
	SCOPED(trace) trace;

	writer->lost |= trace_decode(&trace, files) < 0;
	for (size_t i = 0; i < trace.count; i++)
		if (trace.steps[i].digest)
			put_file(writer, trace.steps[i].path, trace.steps[i].digest);
}

/* Writes the items as blobs, and returns them with digests for data. */
static struct request_item *put_items(struct writer *writer, const struct request *request)
{
	struct request_item *items =
		arena_array(&writer->arena, request->item_count, sizeof(*items));
	uint8_t *digest = arena_array(&writer->arena, request->item_count, DIGEST_SIZE);

	for (size_t i = 0; items && digest && i < request->item_count; i++, digest += DIGEST_SIZE) {
		items[i] = request->items[i];
		sha256_of(digest, items[i].data);
		if (claim_blob(writer, digest))
			field_put_terminated(&writer->out, RECORD_TAG_BLOB, items[i].data);
		items[i].data = span_of(digest, DIGEST_SIZE);
	}
	return items;
}

static const struct output *find_output(struct writer *writer, struct span bytes,
					enum result_part as)
{
	uint8_t digest[DIGEST_SIZE];

	sha256_of(digest, record_output_stem(bytes, as));
	return table_get(&writer->outputs, span_of(digest, DIGEST_SIZE));
}

static void put_feeds(struct writer *writer, const struct request *request)
{
	for (uint32_t i = 0; i < request->item_count; i++) {
		const struct output *from = find_output(writer, request->items[i].data, PART_CUBIN);
		if (!from)
			from = find_output(writer, request->items[i].data, PART_PTX);
		if (!from)
			continue;
		struct record_feed feed = { .item = i, .call = from->call, .part = from->part };
		field_put(&writer->out, CALL_TAG_FEED, span_of(&feed, sizeof(feed)));
	}
}

static void note_outputs(struct writer *writer, uint32_t call, struct span encoded)
{
	struct result result;

	if (result_decode(&result, encoded) < 0)
		return;
	for (uint32_t part = PART_CUBIN; part < PART_COUNT; part++) {
		struct span stem = record_output_stem(result.parts[part], part);
		struct output output = { call, part };
		uint8_t digest[DIGEST_SIZE];
		sha256_of(digest, stem);
		if (stem.len)
			table_put(&writer->outputs, &writer->arena, span_of(digest, DIGEST_SIZE),
				  ARENA_NEW(&writer->arena, output));
	}
}

static const struct toolkit *toolkit_of(struct writer *writer, const char *library)
{
	struct why ignored;

	if (!writer->toolkit_library || strcmp(writer->toolkit_library, library) != 0) {
		toolkit_free(writer->toolkit);
		toolkit_find(&writer->toolkit, library, NULL, &ignored);
		writer->toolkit_library = library;
	}
	return writer->toolkit;
}

static bool is_toolkit_dir(const struct toolkit *toolkit, const char *cwd,
			   const struct option_use *use, char real[PATH_MAX])
{
	char path[2 * PATH_MAX];
	bool relative = use->value[0] != '/';

	snprintf(path, sizeof(path), "%s/%.*s", relative ? cwd : "", (int)use->value_len,
		 use->value);
	if (!realpath(path, real))
		return false;
	for (size_t i = 0; i < toolkit->include_count; i++)
		if (strcmp(toolkit->include_options[i] + 2, real) == 0)
			return true;
	return false;
}

/* Another toolkit brings its own headers, so prewarm must know which options lead to this one's. */
static void put_toolkit_dirs(struct writer *writer, const struct request *request,
			     const struct toolkit *toolkit, bool from_library)
{
	size_t count = toolkit->include_count;
	bool defaults = from_library && request->option_count >= count;
	struct option_use use;
	char real[PATH_MAX];

	for (size_t i = 0; defaults && i < count; i++)
		defaults = strcmp(request->options[request->option_count - count + i],
				  toolkit->include_options[i]) == 0;
	if (defaults)
		field_put_number(&writer->out, CALL_TAG_DEFAULT_INCLUDES, count);

	for (size_t cursor = 0; option_next(request, &cursor, &use);) {
		struct record_toolkit_dir dir = { .option = (uint32_t)use.last };
		if (use.role != OPTION_INCLUDE_DIR || !use.value ||
		    !is_toolkit_dir(toolkit, request->cwd, &use, real))
			continue;
		while (dir.landmark < RECORD_LANDMARKS && !record_has_landmark(real, dir.landmark))
			dir.landmark++;
		if (dir.landmark < RECORD_LANDMARKS)
			field_put(&writer->out, CALL_TAG_TOOLKIT_DIR, span_of(&dir, sizeof(dir)));
	}
}

static void put_call(struct writer *writer, const struct spooled *spooled,
		     const struct request *request)
{
	struct span fields = spooled->fields;
	const char *library = fields_text(fields, CALL_TAG_LIBRARY);
	bool from_library = fields_number(fields, CALL_TAG_FLAGS, 0) & CALL_CLEAN_TEXT;
	struct reader reader = reader_of(fields);
	struct request by_digest = *request;
	struct buf *out = &writer->out;
	struct span files;
	struct field field;

	fields_find(fields, CALL_TAG_FILES, &files);
	put_headers(writer, files);
	by_digest.items = put_items(writer, request);
	if (writer->arena.failed)
		return;

	size_t call = field_open(out, RECORD_TAG_CALL);
	size_t encoded = field_open(out, CALL_TAG_REQUEST);
	request_encode(&by_digest, out);
	field_close(out, encoded);
	while (field_next(&reader, &field))
		if (field.tag != CALL_TAG_REQUEST && field.tag < CALL_TAG_TIME)
			field_put(out, field.tag, field.value);
	if (request_type(request)->links)
		put_feeds(writer, request);
	else if (request->source && library && toolkit_of(writer, library))
		put_toolkit_dirs(writer, request, writer->toolkit, from_library);
	field_put_text(out, CALL_TAG_IDENTITY, spooled->identity);
	field_close(out, call);
}

static int decode_spooled(struct request *request, struct span fields)
{
	struct span encoded;
	struct why ignored;

	fields_find(fields, CALL_TAG_REQUEST, &encoded);
	return request_decode(request, encoded, &ignored);
}

/* Compiles come first, so that a link follows its inputs whatever the clocks said. */
static int compare_spooled(const void *left, const void *right)
{
	const struct spooled *a = left, *b = right;

	return a->link != b->link ? a->link - b->link : (a->time > b->time) - (a->time < b->time);
}

static void list_calls(struct writer *writer, DIR *listing, struct buf *calls)
{
	SCOPED(buf) file = { 0 };
	struct request request;

	for (struct dirent *entry; (entry = readdir(listing));) {
		writer->lost |= strcmp(entry->d_name, SPOOL_LOST) == 0;
		if (!text_starts_with(entry->d_name, SPOOL_CALL))
			continue;
		if (read_spooled(writer, &file, entry->d_name) < 0 ||
		    decode_spooled(&request, buf_span(&file)) < 0) {
			writer->lost = true;
			continue;
		}
		const char *copy = arena_copy(&writer->arena, buf_span(&file));
		struct spooled call = { .identity = arena_text(&writer->arena,
							       entry->d_name + strlen(SPOOL_CALL)),
					.fields = span_of(copy, copy ? file.len : 0),
					.time = fields_number(buf_span(&file), CALL_TAG_TIME, 0),
					.link = request_type(&request)->links };
		buf_append(calls, &call, sizeof(call));
		request_deinit(&request);
	}
}

static void put_entry(struct writer *writer, struct span name, struct span fields)
{
	const struct record_entry *known = table_get(&writer->base->entries_by_name, name);
	struct span command, digest;
	struct field field;

	bool has_command = fields_find(fields, ENTRY_TAG_COMMAND, &command);
	if (known && (known->command || !has_command))
		return;
	for (struct reader reader = reader_of(command); field_next(&reader, &field);)
		if (field.tag == COMMAND_TAG_FILE &&
		    fields_find(field.value, FILE_TAG_DIGEST, &digest) &&
		    digest.len == DIGEST_SIZE && fields_text(field.value, FILE_TAG_PATH))
			put_file(writer, fields_text(field.value, FILE_TAG_PATH), digest.data);
	field_put(&writer->out, RECORD_TAG_ENTRY, fields);
}

static void put_entries(struct writer *writer, DIR *listing)
{
	SCOPED(buf) file = { 0 };
	struct span name;

	rewinddir(listing);
	for (struct dirent *entry; (entry = readdir(listing));) {
		if (!text_starts_with(entry->d_name, SPOOL_ENTRY))
			continue;
		writer->spooled++;
		if (read_spooled(writer, &file, entry->d_name) < 0 ||
		    !fields_find(buf_span(&file), ENTRY_TAG_NAME, &name))
			writer->lost = true;
		else
			put_entry(writer, name, buf_span(&file));
	}
}

static void put_base(struct writer *writer)
{
	const struct record *base = writer->base;

	filemark_put(&writer->out, FILEMARK_RECORD);
	if (base->storage.len)
		buf_append(&writer->out, base->storage.data + FILEMARK_SIZE,
			   base->storage.len - FILEMARK_SIZE - DIGEST_SIZE);
	for (size_t i = 0; i < base->call_count; i++)
		table_put(&writer->known, &writer->arena, span_of_text(base->calls[i].identity),
			  &base->calls[i]);
}

/* A call that the base has is not written again, but its outputs may feed a new link. */
static void put_calls(struct writer *writer, const struct spooled *calls, size_t count)
{
	uint32_t next = (uint32_t)writer->base->call_count;
	struct request request;
	struct span result;

	for (size_t i = 0; i < count && !writer->out.failed && !writer->arena.failed; i++) {
		const struct record_call *known =
			table_get(&writer->known, span_of_text(calls[i].identity));
		writer->out.failed = decode_spooled(&request, calls[i].fields) < 0;
		if (!writer->out.failed && !known)
			put_call(writer, &calls[i], &request);
		request_deinit(&request);
		uint32_t index = known ? (uint32_t)(known - writer->base->calls) : next++;
		if (fields_find(calls[i].fields, CALL_TAG_RESULT, &result))
			note_outputs(writer, index, result);
	}
}

static void put_record(struct writer *writer, DIR *listing)
{
	uint8_t digest[DIGEST_SIZE];
	SCOPED(buf) list = { 0 };

	list_calls(writer, listing, &list);
	struct spooled *calls = (struct spooled *)list.data;
	writer->spooled = list.len / sizeof(*calls);
	if (writer->spooled)
		qsort(calls, writer->spooled, sizeof(*calls), compare_spooled);

	put_base(writer);
	put_calls(writer, calls, writer->spooled);
	put_entries(writer, listing);
	sha256_of(digest, buf_span(&writer->out));
	buf_append(&writer->out, digest, sizeof(digest));
	writer->out.failed |= list.failed || writer->arena.failed;
}

int record_assemble(struct assembly *out, const char *spool, const struct record *base,
		    struct buf *warnings, struct why *why)
{
	struct writer writer = { .spool = spool, .base = base, .warnings = warnings };
	int loaded = crypto_load(why);

	if (loaded < 0)
		return loaded;
	DIR *listing = opendir(spool);
	if (!listing)
		return why_set(why, -errno, "cannot read %s: %s", spool, strerror(errno));
	writer.is_foreign = !record_file_is_trusted(dirfd(listing));
	put_record(&writer, listing);
	closedir(listing);
	*out = (struct assembly){ writer.out, writer.spooled, writer.lost, writer.is_foreign };

	toolkit_free(writer.toolkit);
	arena_deinit(&writer.arena);
	return out->bytes.failed ? why_set(why, -ENOMEM, "out of memory") : 0;
}

int record_open(struct record *record, const char *path, struct buf *warnings, struct why *why)
{
	struct assembly made = { 0 };
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return record_load(record, path, why);
	int r = record_assemble(&made, path, &(struct record){ 0 }, warnings, why);
	record->storage = made.bytes;
	record->is_trusted = !made.is_foreign;
	if (r == 0 && !made.spooled)
		return why_set(why, -EISDIR, "%s is a directory with no recorded request in it",
			       path);
	if (r == 0 && made.lost)
		buf_printf(warnings,
			   "warning: %s lacks some requests, which could not be written down%c",
			   path, 0);
	if (r == 0 && (r = record_parse(record, buf_span(&record->storage), why)) < 0)
		return why_set(why, r, "%s %s", path, why->text);
	return r;
}
