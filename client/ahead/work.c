#include "client/ahead/work.h"

#include "client/ahead/compile.h"
#include "client/ahead/files.h"
#include "client/cache/run_log.h"
#include "client/rpc/connect.h"
#include "client/util/crypto.h"
#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/row.h"
#include "proto/util/clock.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* Half of the daemon's connections to the remote. The rest are for requests. */
#define FETCH_THREADS 8
#define ENTRY_SIZE ((size_t)2 * DIGEST_SIZE)
#define THREADS_MAX 64
#define FETCHED_BYTES_MAX (UINT64_C(1) << 30)
/* It gives up on a manifest once this many more of its entries were absent than found. */
#define ABSENT_MAX 64
#define KEPT_BYTES_MAX (64 << 20)
#define FIRST_MISS_US (120 * UINT64_C(1000000))
#define FIRST_MISS_POLL_US 20000

struct work {
	struct span entries;
	size_t workers;
	uint64_t bytes_max;
	_Atomic uint64_t bytes;
	_Atomic uint64_t kept_bytes;
	_Atomic int absent;

	struct hint *hints; /* one for each entry */
	struct hint **requests; /* those that can be compiled, the slowest first */
	size_t request_count;

	void (*step)(struct work *work, size_t index);
	size_t count;
	_Atomic size_t next;
	pthread_t threads[THREADS_MAX];
	size_t thread_count;
};

static void *take_steps(void *pointer)
{
	struct work *work = pointer;

	for (size_t index; (index = work->next++) < work->count;)
		work->step(work, index);
	return NULL;
}

static void start_threads(struct work *work, size_t total)
{
	while (work->thread_count < MIN(MIN(total, work->count), THREADS_MAX) &&
	       process_start_thread(&work->threads[work->thread_count], take_steps, work))
		work->thread_count++;
}

static void start_steps(struct work *work, void (*step)(struct work *work, size_t index),
			size_t count, size_t threads)
{
	work->step = step;
	work->count = count;
	work->next = 0;
	start_threads(work, threads);
}

static void await_steps(struct work *work)
{
	while (work->thread_count)
		pthread_join(work->threads[--work->thread_count], NULL);
}

/* ---- Fetching ---- */

static void log_fetch(const struct hint *hint, uint64_t started_us)
{
	enum request_kind kind = request_kind_labelled(hint->kind);

	run_log_add(&(struct run_event){
		.origin = ORIGIN_REMOTE,
		.ahead = AHEAD_FETCHED,
		.is_work_ahead = true,
		.compiler = kind && kind != REQUEST_ADAPTER ? compiler_for(kind)->name : hint->kind,
		.name = hint->name,
		.compile_us = hint->compile_us,
		.waited_us = monotonic_us() - started_us });
}

static void fetch_one(struct work *work, size_t index)
{
	struct hint *hint = &work->hints[index];
	uint64_t started = monotonic_us();

	if (work->bytes > work->bytes_max ||
	    !hint_fetch(hint, span_of(work->entries.data + index * ENTRY_SIZE, ENTRY_SIZE)))
		work->next = work->count;
	work->bytes += hint->bytes;
	work->absent += hint->found ? -1 : 1;
	if (work->absent >= ABSENT_MAX)
		work->next = work->count;
	if (hint->fetched)
		log_fetch(hint, started);
	if (hint->trace.count)
		files_show(hint);
	if (hint->request.kind)
		work->kept_bytes += hint->reply.cap;
	if (!hint->request.kind || work->kept_bytes > KEPT_BYTES_MAX)
		hint_deinit(hint);
}

/* ---- Compiling ---- */

static int slowest_first(const void *left, const void *right)
{
	const struct hint *a = *(struct hint *const *)left, *b = *(struct hint *const *)right;

	return (a->compile_us < b->compile_us) - (a->compile_us > b->compile_us);
}

static void compile_one(struct work *work, size_t index)
{
	compile_ahead(work->requests[index]);
}

/* Moves those that the miss has changed to the front, in order. */
static size_t follow(struct work *work, struct span first)
{
	size_t moved = 0;

	for (size_t i = 0; i < work->request_count; i++) {
		struct hint *hint = work->requests[i];
		if (compile_follow(hint, first)) {
			work->requests[i] = work->requests[moved];
			work->requests[moved++] = hint;
		}
	}
	return moved;
}

/* Empty if the service has gone quiet without one, or takes too long. */
static struct span await_first_miss(struct buf *storage)
{
	uint64_t deadline = monotonic_us() + FIRST_MISS_US;
	struct span reply, first = { 0 };

	while (monotonic_us() < deadline &&
	       ahead_ask("ahead-first-miss", span_of("", 0), storage, &reply) &&
	       !fields_find(reply, TAG_DATA, &first))
		usleep(FIRST_MISS_POLL_US);
	return first;
}

static void compile_all(struct work *work)
{
	SCOPED(buf) storage = { 0 };

	for (size_t i = 0; i < work->entries.len / ENTRY_SIZE; i++)
		if (work->hints[i].request.kind)
			work->requests[work->request_count++] = &work->hints[i];
	if (!work->request_count || work->workers < 2)
		return;
	qsort(work->requests, work->request_count, sizeof(struct hint *), slowest_first);
	/* Busy cores slow the service's own down, so it gets them all only once it has missed. */
	start_steps(work, compile_one, work->request_count, (work->workers + 7) / 8);
	struct span first = await_first_miss(&storage);
	if (first.len)
		start_threads(work, work->workers);
	await_steps(work);
	/* That miss shows if a compiler or a header is at another path now. */
	start_steps(work, compile_one, follow(work, first), work->workers);
	await_steps(work);
}

static bool reach_daemon(void)
{
	struct stream stream;
	unsigned traits;
	struct why ignored;
	unsigned flags = rpc_start_may_pay(run_current()->service) ? 0 : CONNECT_NO_START;
	bool reached = rpc_connect(&stream, flags, &traits, &ignored) == 0;

	stream_deinit(&stream);
	return reached;
}

void work_run(void)
{
	SCOPED(arena) arena = { 0 };
	SCOPED(buf) storage = { 0 };
	struct work work = { 0 };
	struct span reply;

	if (!reach_daemon() || crypto_load(&(struct why){ "" }) < 0 ||
	    !ahead_ask("ahead-begin", span_of("", 0), &storage, &reply))
		return;
	fields_find(reply, TAG_DATA, &work.entries);
	size_t count = work.entries.len / ENTRY_SIZE;
	work.workers = row_number(row_first(reply), "workers");
	work.bytes_max = MIN(row_number(row_first(reply), "max_bytes") / 4, FETCHED_BYTES_MAX);
	work.hints = arena_array(&arena, count + 1, sizeof(*work.hints));
	work.requests = arena_array(&arena, count + 1, sizeof(struct hint *));
	if (arena.failed)
		return;
	start_steps(&work, fetch_one, count, FETCH_THREADS);
	await_steps(&work);
	compile_all(&work);
	for (size_t i = 0; i < count; i++)
		hint_deinit(&work.hints[i]);
}
