#include "client/dropin/adapter.h"

#include "client/util/process.h"
#include "compiler/adapters.h"
#include "proto/util/clock.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#define WAIT_MS 200
/* A step that gives each value of a key a trace of its own. It holds unless the value is skipped.
 */
#define QUESTION_VALUE "the value "

struct adapter_lookup {
	const struct adapter_request *request;
	const struct adapter_result *result;
	struct entry entry; /* the thread's, until it has been joined or has found a hit */
	struct reader files;

	pthread_t thread;
	bool has_thread;
	_Atomic enum entry_state state;
	sem_t state_is_known;
	sem_t closing;
	atomic_bool cancel;
};

int64_t cubind_adapter_started_us;

static bool wait_for(sem_t *semaphore, int ms)
{
	int64_t until_us = wall_clock_us() + (int64_t)ms * 1000;

	return sem_timedwait(semaphore, &(struct timespec){ until_us / 1000000,
							    until_us % 1000000 * 1000 }) == 0;
}

static void tell(struct adapter_lookup *lookup, enum entry_state state)
{
	lookup->state = state;
	sem_post(&lookup->state_is_known);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the view's type fixes it */
static enum path_kind answer(struct entry_view *view, const char *question, uint8_t *digest)
{
	const struct adapter_lookup *lookup = CONTAINER_OF(view, struct adapter_lookup, entry.view);

	(void)digest;
	if (!text_starts_with(question, QUESTION_VALUE))
		return PATH_ODD;
	for (const char *const *name = lookup->request->skipped; *name; name++)
		if (strcmp(*name, question + strlen(QUESTION_VALUE)) == 0)
			return PATH_DIRECTORY;
	return PATH_ABSENT;
}

static void put_result(struct entry *entry, const struct adapter_result *result, struct buf *made)
{
	size_t opened = field_open(made, TAG_RESULT);

	result_begin_client_made(made, 0, result->compile_us);
	field_put_number(made, RESULT_TAG_DYNAMIC_SHARED, result->shared);
	if (result->name)
		field_put_text(made, RESULT_TAG_NAME, result->name);
	for (const struct adapter_file *file = result->files; file->name; file++)
		result_put_file(made, &(struct result_file){ file->name, 0,
							     span_of(file->data, file->size) });
	field_close(made, opened);
	if (result->value_name)
		entry_add_step(entry, QUESTION_VALUE, result->value_name, NULL, false);
	for (const char *const *path = result->dependencies; *path; path++)
		entry_add_step(entry, "", root_map_to_virtual(&entry->roots, *path), NULL, true);
	entry_put(entry, made);
}

static void make(struct rpc_maker *maker, struct buf *made)
{
	struct adapter_lookup *lookup = CONTAINER_OF(maker, struct adapter_lookup, entry.maker);

	tell(lookup, ENTRY_LEASED);
	while (!wait_for(&lookup->closing, HEARTBEAT_MS))
		rpc_maker_beat(maker);
	if (lookup->result)
		put_result(&lookup->entry, lookup->result, made);
	else
		entry_refuse(&lookup->entry, BYPASS_WORKER_FAILED, "it did not finish");
}

static void *look_up(void *pointer)
{
	struct adapter_lookup *lookup = pointer;
	enum entry_state state =
		entry_look_up(&lookup->entry, lookup->request->flags, &lookup->cancel);

	lookup->files = reader_of(lookup->entry.served.result.encoded);
	if (state != ENTRY_LEASED)
		tell(lookup, state);
	return NULL;
}

static void fill_in(struct entry *entry, const struct adapter_request *given)
{
	struct request *request = &entry->request;

	entry->name = request->name = given->name;
	entry->view.hash_file = given->hash_file;
	entry->view.answer = answer;
	request->compiler = given->id;
	request->cwd = "";
	request->options = &given->option;
	request->option_count = given->option != NULL;
	while (given->inputs[request->item_count].name)
		request->item_count++;
	struct request_item *items =
		arena_array(&entry->arena, request->item_count + 1, sizeof(*items));
	for (size_t i = 0; items && i < request->item_count; i++)
		items[i] = (struct request_item){
			given->inputs[i].name,
			span_of(given->inputs[i].data, given->inputs[i].size), 0
		};
	request->items = items;
	for (const char *const *root = given->roots; *root; root++)
		root_map_add(&entry->roots, span_of_text(*root), ROOT_DIRECTORY);
	if (given->obstacle)
		entry_refuse(entry, given->bypass, "%s", given->obstacle);
}

struct adapter_lookup *cubind_adapter_open(const struct adapter_request *request)
{
	struct adapter_lookup *lookup = calloc(1, sizeof(*lookup));

	if (!lookup)
		return NULL;
	process_load_adapters();
	const struct compiler *adapter = adapter_named(request->id);
	lookup->request = request;
	sem_init(&lookup->state_is_known, 0, 0);
	sem_init(&lookup->closing, 0, 0);
	entry_init(&lookup->entry, adapter ? adapter : &any_adapter);
	lookup->entry.maker.make = make;
	fill_in(&lookup->entry, request);
	lookup->has_thread = !lookup->entry.refusal.bypass &&
			     process_start_thread(&lookup->thread, look_up, lookup);
	if (!lookup->has_thread) {
		entry_refuse(&lookup->entry, BYPASS_LIMIT, "no thread can be started");
		tell(lookup, ENTRY_REFUSED);
	}
	return lookup;
}

enum entry_state cubind_adapter_wait(struct adapter_lookup *lookup)
{
	wait_for(&lookup->state_is_known, WAIT_MS);
	return lookup->state;
}

bool cubind_adapter_next_file(struct adapter_lookup *lookup, struct adapter_file *file)
{
	struct result_file found;

	if (!result_next_file(&lookup->files, &found))
		return false;
	*file = (struct adapter_file){ found.name, found.data.data, found.data.len };
	return true;
}

void cubind_adapter_close(struct adapter_lookup *lookup, const struct adapter_result *result,
			  bool count)
{
	lookup->result = result;
	lookup->cancel = lookup->state == ENTRY_PENDING;
	sem_post(&lookup->closing);
	if (lookup->has_thread)
		pthread_join(lookup->thread, NULL);
	if (count)
		entry_count(&lookup->entry);
	sem_destroy(&lookup->state_is_known);
	sem_destroy(&lookup->closing);
	entry_deinit(&lookup->entry);
	free(lookup);
}
