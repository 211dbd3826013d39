#include "client/ahead/files.h"

#include "client/entry/view.h"
#include "client/rpc/connect.h"
#include "client/util/crypto.h"

#include <pthread.h>

#define FILES_MAX 30000
#define BYTES_MAX (UINT64_C(2) << 30)
#define BATCH_BYTES 65536

/* A worker's files are sent whole and a program's as digests, so the daemon keeps them apart. */
static struct table shown[2];
static struct arena shown_arena;
static uint64_t shown_bytes;
static pthread_mutex_t showing = PTHREAD_MUTEX_INITIALIZER;

static bool claim(const char *path, bool by_digest)
{
	struct stat st;

	pthread_mutex_lock(&showing);
	bool is_new = shown[0].count + shown[1].count < FILES_MAX &&
		      table_put(&shown[by_digest], &shown_arena, span_of_text(path), shown) &&
		      stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
		      shown_bytes + (uint64_t)st.st_size <= BYTES_MAX;
	shown_bytes += is_new ? (uint64_t)st.st_size : 0;
	pthread_mutex_unlock(&showing);
	return is_new;
}

static void send_batch(struct buf *trace, bool by_digest)
{
	SCOPED(buf) storage = { 0 };
	SCOPED(arena) arena = { 0 };
	struct root_map no_roots;
	struct entry_view view;
	struct span reply;
	struct why ignored;

	root_map_init(&no_roots, &arena);
	entry_view_init(&view, &no_roots);
	view.hash_file = sha256_of_file;
	struct command command = { "ahead-hash", .data = buf_span(trace),
				   .connect_flags = CONNECT_NO_START,
				   .files = by_digest ? &view.view : &view.disk.view };
	if (trace->len && !trace->failed && !arena.failed)
		rpc_command(&command, &storage, &reply, &ignored);
	buf_deinit(&view.shown);
	buf_deinit(trace);
}

void files_show(struct hint *hint)
{
	bool by_digest = hint_is_client_made(hint);
	struct buf batch = { 0 };
	char real[PATH_MAX];

	for (size_t i = 0; i < hint->trace.count; i++) {
		const struct trace_step *step = &hint->trace.steps[i];
		if (step->digest && hint_locate(hint, step, real) && real[0] == '/' &&
		    claim(real, by_digest))
			trace_put_step(&batch,
				       &(struct trace_step){ real, step->digest, PATH_FILE, 0 });
		if (batch.len > BATCH_BYTES)
			send_batch(&batch, by_digest);
	}
	send_batch(&batch, by_digest);
}
