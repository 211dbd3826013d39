/* The daemon's half of `cubinctl push`: uploads the named entries that the remote lacks. */
#include "daemon/admin/inspect.h"
#include "daemon/util/alloc.h"
#include "proto/bundle.h"
#include "proto/row.h"

#include <stdlib.h>
#include <string.h>

struct push {
	struct command_call *call;
	struct variants variants;
	size_t awaited;
	uint64_t outcomes[PUSH_FAILED + 1];
	struct why trouble; /* the first */
};

/* NULL if it has gone meanwhile, or is not one that travels. */
static struct variant *find_shared(struct command_call *call, struct span given)
{
	SCOPED(entries) found = { 0 };
	struct variant *variant = NULL;
	struct entry_name name;

	if (given.len != sizeof(name))
		return NULL;
	memcpy(&name, given.data, sizeof(name));
	if (inspect_find_stored(call, &name, &found))
		catalog_read(call->admin->store, found.at, &variant);
	else
		variant = inspect_find_bundled(call, &name);
	if (variant && variant->owner == PRINCIPAL_ANYONE && !variant->withdrawn)
		return variant;
	variant_unref(variant);
	return NULL;
}

static void read_variants(struct command_call *call)
{
	struct reader reader = reader_of(call->data);
	struct variants variants = { 0 };
	struct variant *variant;

	if (!call->admin->config->remote)
		call_fail(call, FAILURE_ABSENT, "the daemon has no --remote");
	else if (!call->admin->config->sign_key)
		call_fail(call, FAILURE_ABSENT,
			  "the daemon uploads nothing, as it has no --sign-key");
	else if (fields_count(call->data, TRANSFER_NAME) > PUSH_NAMES_MAX)
		call_fail(call, FAILURE_INVALID, "the command is malformed");
	for (struct field field; !call->failure && field_next(&reader, &field);)
		if (field.tag == TRANSFER_NAME && (variant = find_shared(call, field.value)))
			variants_add(&variants, variant);
	if (call->failure) {
		variants_deinit(&variants);
		return;
	}
	struct push *push = call->awaited = must(malloc(sizeof(*push)));
	*push = (struct push){ .call = call, .variants = variants };
}

static void count_down(struct push *push)
{
	struct buf *out = &push->call->reply;

	if (--push->awaited)
		return;
	size_t row = field_open(out, TAG_ROW);
	row_put_number(out, "uploaded", push->outcomes[PUSH_UPLOADED]);
	row_put_number(out, "present", push->outcomes[PUSH_PRESENT]);
	row_put_number(out, "failed", push->outcomes[PUSH_FAILED]);
	row_put_text(out, "trouble", push->trouble.text);
	field_close(out, row);
	call_end(push->call);
	variants_deinit(&push->variants);
	free(push);
}

static void on_pushed(void *context, enum push_outcome outcome, const char *trouble)
{
	struct push *push = context;

	if (push->outcomes[outcome]++ == 0 && outcome == PUSH_FAILED)
		why_set(&push->trouble, 0, "%s", trouble);
	count_down(push);
}

static void on_manifest_pushed(void *context, enum push_outcome outcome, const char *trouble)
{
	(void)outcome, (void)trouble;
	count_down(context);
}

static void start_uploads(struct command_call *call)
{
	struct push *push = call->awaited;

	push->awaited = push->variants.count + 1;
	for (size_t i = 0; i < push->variants.count; i++)
		remote_push(call->admin->tier->remote, push->variants.at[i],
			    manifest_service(push->variants.at[i]) ? on_manifest_pushed : on_pushed,
			    push);
	count_down(push);
}

const struct command_handler push_commands[] = {
	{ .name = "push", .work = read_variants, .finish = start_uploads },
	{ 0 },
};
