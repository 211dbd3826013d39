#include "daemon/admin/command.h"

#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>

#define ARGUMENTS_MAX 65536

void call_fail(struct command_call *call, enum failure failure, const char *format, ...)
{
	va_list args;

	call->failure = failure;
	va_start(args, format);
	vsnprintf(call->why.text, sizeof(call->why.text), format, args);
	va_end(args);
}

bool call_store_ok(struct command_call *call, int r)
{
	if (r < 0)
		call_fail(call, FAILURE_BUSY,
			  "the store in %s cannot be used; the daemon's log says why",
			  call->admin->place->dir);
	return r >= 0;
}

static void call_work(struct store_work *item)
{
	struct command_call *call = CONTAINER_OF(item, struct command_call, item);

	call->handler->work(call);
}

static void send_reply(struct command_call *call)
{
	uint32_t header[2] = { MSG_REPLY, (uint32_t)call->reply.len };
	struct blob *body = call->reply.failed ? NULL : blob_new(buf_span(&call->reply));

	if (!body && !call->failure)
		call_fail(call, FAILURE_BUSY, "the daemon is out of memory");
	if (call->failure)
		connection_fail(call->client, call->failure, call->why.text);
	else
		connection_reply(call->client, span_of(header, sizeof(header)), body);
	blob_unref(body);
	call->client->pending = NULL;
}

void call_end(struct command_call *call)
{
	if (call->client)
		send_reply(call);

	call->user->memory -= blob_span(call->message).len;
	variants_deinit(&call->added);
	buf_deinit(&call->reply);
	blob_unref(call->message);
	free(call->arguments);
	free(call);
}

static void call_done(struct store_work *item)
{
	struct command_call *call = CONTAINER_OF(item, struct command_call, item);
	bool awaited = call->awaited || (!call->failure && call->handler->waits);

	for (size_t i = 0; i < call->added.count; i++) {
		struct slot *slot =
			memcache_peek(call->admin->writeback->memcache, call->added.at[i]->key);
		if (slot)
			slot_add(slot, call->added.at[i]);
	}
	if (!call->failure && call->handler->finish)
		call->handler->finish(call);
	if (!awaited)
		call_end(call);
}

static const struct command_handler *find_handler(const char *name)
{
	const struct command_handler *tables[] = { manage_commands, inspect_commands,
						   health_commands, transfer_commands,
						   push_commands,   ahead_commands };

	for (size_t i = 0; i < COUNT_OF(tables); i++)
		for (const struct command_handler *each = tables[i]; each->name; each++)
			if (strcmp(each->name, name) == 0)
				return each;
	return NULL;
}

static bool read_arguments(struct command_call *call, struct span message)
{
	size_t count = fields_count(message, TAG_ARGUMENT);
	struct reader reader = reader_of(message);
	struct field field;

	if (count > ARGUMENTS_MAX)
		return false;
	call->arguments = must(calloc(count + 1, sizeof(char *)));
	while (field_next(&reader, &field)) {
		if (field.tag == TAG_ARGUMENT)
			call->arguments[call->argument_count++] = field_text(&reader, &field);
		else if (field.tag == TAG_DATA)
			call->data = field.value;
	}
	return !reader.bad;
}

static void on_abandoned(struct pending *pending)
{
	CONTAINER_OF(pending, struct command_call, pending)->client = NULL;
}

void command_start(struct admin *admin, struct connection *client, struct span message)
{
	struct command_call *call = must(calloc(1, sizeof(*call)));

	call->item = (struct store_work){ .work = call_work, .done = call_done };
	call->client = client;
	call->user = client->user;
	call->admin = admin;
	call->viewer = principal_as_viewer(&call->user->principal);
	call->message = blob_new(message);
	message = blob_span(call->message);
	call->user->memory += message.len;
	call->pending.abandoned = on_abandoned;
	client->pending = &call->pending;

	const char *name = fields_text(message, TAG_NAME);
	call->handler = name ? find_handler(name) : NULL;
	if (!name || !read_arguments(call, message))
		call_fail(call, FAILURE_INVALID, "the command is malformed");
	else if (!call->handler)
		call_fail(call, FAILURE_INVALID, "the daemon has no command \"%.40s\"", name);
	else if (call->handler->admin_only && call->viewer != PRINCIPAL_ANYONE)
		call_fail(call, FAILURE_DENIED,
			  "permission denied: only the daemon's administrator may %s", name);

	if (!call->failure && call->handler && call->handler->work)
		writeback_submit(admin->writeback, &call->item);
	else
		call_done(&call->item);
}
