#include "client/dropin/plugin.h"

#include "client/cache/cache.h"
#include "client/util/log.h"
#include "client/util/process.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* Raise it when the same request could give another result. */
#define KEY_VERSION "1"
#define WAIT_MS 200

struct plugin_lookup {
	const struct compiler *compiler;
	struct request request;
	struct arena arena;
	unsigned flags;
	uint64_t started_us;

	pthread_t thread;
	bool has_thread;
	_Atomic enum plugin_state state;
	sem_t state_is_known;
	sem_t closing;
	atomic_bool cancel;

	/* The thread's, until it has been joined or has said PLUGIN_HIT. */
	struct rpc_maker maker;
	struct rpc_reply served;
	struct refusal refusal;

	struct reader files;
	uint64_t leased_us;
	struct buf result; /* empty unless the caller has compiled */
};

static bool wait_for(sem_t *semaphore, int ms)
{
	int64_t until_us = wall_clock_us() + (int64_t)ms * 1000;

	return sem_timedwait(semaphore, &(struct timespec){ until_us / 1000000,
							    until_us % 1000000 * 1000 }) == 0;
}

static void tell(struct plugin_lookup *lookup, enum plugin_state state)
{
	lookup->state = state;
	sem_post(&lookup->state_is_known);
}

static void make(struct rpc_maker *maker, struct buf *made)
{
	struct plugin_lookup *lookup = CONTAINER_OF(maker, struct plugin_lookup, maker);

	lookup->leased_us = monotonic_us();
	tell(lookup, PLUGIN_LEASED);
	while (!wait_for(&lookup->closing, HEARTBEAT_MS))
		rpc_maker_beat(maker);
	if (!lookup->result.len || lookup->result.failed)
		return;
	field_put(made, TAG_RESULT, buf_span(&lookup->result));
	field_put(made, TAG_TRACE, span_of("", 0));
}

static void *converse(void *pointer)
{
	struct plugin_lookup *lookup = pointer;
	struct paths no_paths = { 0 };
	struct disk_view disk;
	struct rpc_request rpc = { .canonical = &lookup->request,
				   .files = &disk.view,
				   .flags = lookup->flags,
				   .cancel = &lookup->cancel,
				   .maker = &lookup->maker };

	disk_view_init(&disk, &no_paths, false);
	int r = rpc_compile(&rpc, &lookup->served, &lookup->refusal.why);
	if (r == 0 && !fields_count(lookup->served.result.encoded, RESULT_TAG_CLIENT_MADE))
		r = why_set(&lookup->refusal.why, FAILURE_BUSY,
			    "the daemon sent another kind of result");
	lookup->refusal.bypass = r ? cache_bypass_for(r) : BYPASS_NONE;
	if (lookup->maker.called)
		return NULL;
	lookup->files = reader_of(lookup->served.result.encoded);
	tell(lookup, r ? PLUGIN_REFUSED : PLUGIN_HIT);
	return NULL;
}

static void copy_request(struct plugin_lookup *lookup, const struct plugin_request *given)
{
	struct arena *arena = &lookup->arena;
	struct request_item *items = arena_array(arena, given->input_count, sizeof(*items));
	const char **option = arena_array(arena, 1, sizeof(*option));
	struct request *request = &lookup->request;
	char id[64];

	snprintf(id, sizeof(id), "%s-" KEY_VERSION, lookup->compiler->name);
	request->compiler = arena_text(arena, id);
	request->cwd = "";
	request->name = arena_text(arena, given->name);
	if (arena->failed)
		return;
	*option = arena_text(arena, given->option);
	request->options = option;
	request->option_count = given->option != NULL;
	request->items = items;
	for (const struct plugin_file *input = given->inputs;
	     request->item_count < given->input_count; input++)
		items[request->item_count++] = (struct request_item){
			arena_text(arena, input->name),
			span_of(arena_copy(arena, span_of(input->data, input->size)), input->size),
			0
		};
}

/* The program's signals are not for our thread. */
static bool start_thread(struct plugin_lookup *lookup)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	lookup->has_thread = pthread_create(&lookup->thread, NULL, converse, lookup) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return lookup->has_thread;
}

static void refuse(struct plugin_lookup *lookup, enum bypass bypass, const char *reason)
{
	lookup->refusal.bypass = why_set(&lookup->refusal.why, bypass, "%s", reason);
	tell(lookup, PLUGIN_REFUSED);
}

struct plugin_lookup *cubind_plugin_open(const struct plugin_request *request)
{
	enum request_kind kind = request_kind_labelled(request->kind);
	const struct compiler *compiler = compiler_for(kind);
	struct plugin_lookup *lookup =
		compiler && process_selects(compiler) ? calloc(1, sizeof(*lookup)) : NULL;

	if (!lookup)
		return NULL;
	lookup->compiler = compiler;
	lookup->request.kind = kind;
	lookup->flags = COMPILE_WANT_ENTRY | (request->alone ? COMPILE_ALONE : 0);
	lookup->started_us = monotonic_us();
	lookup->maker.make = make;
	sem_init(&lookup->state_is_known, 0, 0);
	sem_init(&lookup->closing, 0, 0);
	copy_request(lookup, request);
	if (parse_switch(process_variable("CUBIND_DISABLE")))
		refuse(lookup, BYPASS_DISABLED, "CUBIND_DISABLE is set");
	else if (request->obstacle)
		refuse(lookup, BYPASS_OPTION, request->obstacle);
	else if (lookup->arena.failed || !start_thread(lookup))
		refuse(lookup, BYPASS_LIMIT, "out of memory or threads");
	return lookup;
}

enum plugin_state cubind_plugin_wait(struct plugin_lookup *lookup)
{
	wait_for(&lookup->state_is_known, WAIT_MS);
	return lookup->state;
}

bool cubind_plugin_next_file(struct plugin_lookup *lookup, struct plugin_file *file)
{
	struct result_file found;

	if (!result_next_file(&lookup->files, &found))
		return false;
	*file = (struct plugin_file){ found.name, found.data.data, found.data.len };
	return true;
}

void cubind_plugin_put(struct plugin_lookup *lookup, const struct plugin_file *files, size_t count,
		       uint64_t shared)
{
	struct buf *out = &lookup->result;

	result_begin_client_made(out, 0, monotonic_us() - lookup->leased_us);
	field_put_number(out, RESULT_TAG_DYNAMIC_SHARED, shared);
	for (const struct plugin_file *file = files; file < files + count; file++)
		result_put_file(out, &(struct result_file){ file->name, 0,
							    span_of(file->data, file->size) });
}

/* A refusal counts only if something was compiled: the compiler's own cache may have had it. */
static void count(struct plugin_lookup *lookup)
{
	struct refusal *refusal = &lookup->refusal;
	bool compiled = lookup->result.len;

	if (lookup->maker.called && !compiled)
		refusal->bypass = why_set(&refusal->why, BYPASS_WORKER_FAILED, "it did not finish");
	if (lookup->maker.called)
		lookup->served.origin = ORIGIN_COMPILED;
	if (!refusal->bypass) {
		cache_note_entry(lookup->compiler, lookup->request.name, &lookup->served,
				 monotonic_us() - lookup->started_us);
	} else if (compiled || lookup->maker.called) {
		cache_count_bypass(lookup->compiler, refusal->bypass);
		log_bypass(lookup->compiler, lookup->request.name, refusal->bypass,
			   refusal->why.text);
	}
}

void cubind_plugin_close(struct plugin_lookup *lookup)
{
	lookup->cancel = lookup->state == PLUGIN_PENDING;
	sem_post(&lookup->closing);
	if (lookup->has_thread)
		pthread_join(lookup->thread, NULL);
	count(lookup);
	sem_destroy(&lookup->state_is_known);
	sem_destroy(&lookup->closing);
	rpc_reply_deinit(&lookup->served);
	buf_deinit(&lookup->maker.made);
	buf_deinit(&lookup->result);
	arena_deinit(&lookup->arena);
	free(lookup);
}
