#include "client/cache/recorder.h"

#include "compiler/compiler.h"
#include "compiler/release.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_SIZE (sizeof(SPOOL_HEADER) + (size_t)2 * DIGEST_SIZE)

static bool spool_has(const char *spool, const char *name)
{
	char path[PATH_MAX];

	return path_join(path, spool, name) == 0 && access(path, F_OK) == 0;
}

/* An empty file, for which even a full disk has room. */
static void spool_mark_loss(const char *spool)
{
	char path[PATH_MAX];
	int fd = path_join(path, spool, SPOOL_LOST) < 0
			 ? -1
			 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0)
		close(fd);
}

static void spool_write(const char *spool, const char *name, struct span contents)
{
	char temporary[PATH_MAX], path[PATH_MAX];

	if (path_join(path, spool, name) != 0 || path_join(temporary, spool, "part-XXXXXX") != 0 ||
	    !io_write_by_rename(path, temporary, contents))
		spool_mark_loss(spool);
}

static void spool_add(const char *spool, const char *name, const struct buf *contents)
{
	if (contents->failed)
		spool_mark_loss(spool);
	else
		spool_write(spool, name, buf_span(contents));
}

/*
 * Names a call by the 128-bit FNV-1a hash of what sets it apart, so that a service which asks for
 * one kernel a million times leaves one file. libc has no SHA-256, and none is needed: a collision
 * would cost a line of the record, never a wrong hit.
 */
static void name_call(char name[NAME_SIZE], struct span identity)
{
	const __uint128_t prime = (__uint128_t)1 << 88 | 0x13b;
	__uint128_t hash = (__uint128_t)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;

	for (size_t i = 0; i < identity.len; i++)
		hash = (hash ^ identity.data[i]) * prime;
	hex_encode(stpcpy(name, SPOOL_CALL), (const uint8_t *)&hash, sizeof(hash));
}

static void put_call(struct buf *out, const struct cache_call *call, const struct request *request,
		     unsigned flags)
{
	struct request own = *request;
	char cwd[PATH_MAX];

	own.compiler = call->build->id;
	own.cwd = getcwd(cwd, sizeof(cwd)) ? cwd : "/";
	size_t opened = field_open(out, CALL_TAG_REQUEST);
	request_encode(&own, out);
	field_close(out, opened);
	field_put_text(out, CALL_TAG_LIBRARY, call->build->library);
	field_put_number(out, CALL_TAG_RELEASE,
			 (uint64_t)RELEASE(call->build->major, call->build->minor));
	field_put_number(out, CALL_TAG_FLAGS,
			 flags | (call->real_paths ? CALL_REAL_PATHS : 0) |
				 (call->clean_text ? CALL_CLEAN_TEXT : 0) |
				 (call->temporary_name ? CALL_TEMPORARY_NAME : 0));
}

/* The file may have changed since the compile read it. cubinctl checks it against its name. */
static void add_header(const char *spool, const struct trace_step *step, struct disk_view *disk)
{
	SCOPED(buf) contents = { 0 };
	char name[NAME_SIZE];
	struct stamp stamp;

	hex_encode(stpcpy(name, SPOOL_HEADER), step->digest, DIGEST_SIZE);
	if (spool_has(spool, name))
		return;
	disk->view.read(&disk->view, step->path, &stamp, &contents);
	if (stamp.kind == PATH_FILE)
		spool_add(spool, name, &contents);
}

static void put_files(struct buf *out, const char *spool, struct span encoded,
		      struct disk_view *disk)
{
	size_t opened = field_open(out, CALL_TAG_FILES);
	char real[PATH_MAX];
	struct trace trace;

	out->failed |= trace_decode(&trace, encoded) < 0;
	for (size_t i = 0; i < trace.count && !out->failed; i++) {
		struct trace_step step = trace.steps[i];
		if (step.kind == PATH_FILE)
			add_header(spool, &step, disk);
		out->failed = paths_to_real(disk->paths, step.path, real) < 0;
		step.path = out->failed ? "" : real;
		trace_put_step(out, &step);
	}
	trace_deinit(&trace);
	field_close(out, opened);
}

void recorder_add_served(const char *spool, const struct cache_call *call,
			 const struct request *canonical, const struct rpc_reply *served,
			 struct disk_view *disk)
{
	SCOPED(buf) out = { 0 };
	char name[NAME_SIZE];

	request_encode(canonical, &out);
	field_put(&out, CALL_TAG_FILES, served->trace);
	name_call(name, buf_span(&out));
	if (out.failed || !spool_has(spool, name)) {
		out.len = 0;
		put_call(&out, call, call->request, served->result.status ? CALL_REFUSED : 0);
		put_files(&out, spool, served->trace, disk);
		field_put_number(&out, CALL_TAG_MICROS, served->result.micros);
		field_put(&out, CALL_TAG_RESULT, served->result.encoded);
		field_put_number(&out, CALL_TAG_TIME, (uint64_t)wall_clock_us() * 1000);
		spool_add(spool, name, &out);
	}
}

void recorder_add_file(const char *spool, const uint8_t *digest, struct span contents)
{
	char name[NAME_SIZE];

	hex_encode(stpcpy(name, SPOOL_HEADER), digest, DIGEST_SIZE);
	if (!spool_has(spool, name))
		spool_write(spool, name, contents);
}

/* By its id. Returns false if it has none. */
static bool name_entry(char name[NAME_SIZE], struct span entry)
{
	if (entry.len != (size_t)2 * DIGEST_SIZE)
		return false;
	hex_encode(stpcpy(name, SPOOL_ENTRY), entry.data + DIGEST_SIZE, DIGEST_SIZE);
	return true;
}

bool recorder_has_entry(const char *spool, struct span entry)
{
	char name[NAME_SIZE];

	return name_entry(name, entry) && spool_has(spool, name);
}

void recorder_add_entry(const char *spool, const struct compiler *compiler, const char *input,
			struct span entry, const struct buf *command, bool is_optional)
{
	char name[NAME_SIZE] = "";
	SCOPED(buf) out = { .failed = !name_entry(name, entry) || command->failed };

	field_put(&out, ENTRY_TAG_NAME, entry);
	field_put_text(&out, ENTRY_TAG_COMPILER, compiler->title);
	field_put_text(&out, ENTRY_TAG_INPUT, input);
	if (command->len)
		field_put(&out, ENTRY_TAG_COMMAND, buf_span(command));
	if (is_optional)
		field_put(&out, ENTRY_TAG_OPTIONAL, span_of("", 0));
	if (out.failed || !spool_has(spool, name))
		spool_add(spool, name, &out);
}

/* Whether the fault lay with the cache, so that another could serve the same call. */
static bool cacheable_elsewhere(enum bypass bypass)
{
	return bypass == BYPASS_DISABLED || bypass == BYPASS_NO_DAEMON || bypass == BYPASS_BUSY ||
	       bypass == BYPASS_TOOLKIT;
}

void recorder_add_refused(const char *spool, const struct cache_call *call,
			  const struct refusal *refusal)
{
	struct request stub = { .kind = call->request->kind };
	struct why why = refusal->why;
	SCOPED(buf) out = { 0 };
	char name[NAME_SIZE], label[256];

	if (cacheable_elsewhere(refusal->bypass) &&
	    request_check_limits(call->request, &why) == 0) {
		put_call(&out, call, call->request, 0);
	} else {
		snprintf(label, sizeof(label), "%s",
			 call->request->name ? call->request->name : "");
		stub.name = label[0] ? label : NULL;
		stub.source = request_type(&stub)->has_source ? "" : NULL;
		put_call(&out, call, &stub, 0);
		field_put_text(&out, CALL_TAG_OBSTACLE, why.text);
	}
	name_call(name, buf_span(&out));
	field_put_number(&out, CALL_TAG_TIME, (uint64_t)wall_clock_us() * 1000);
	if (out.failed || !spool_has(spool, name))
		spool_add(spool, name, &out);
}
