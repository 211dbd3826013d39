/* cubinctl push */
#include "client/cli/cmd/push.h"

#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/selection.h"
#include "client/cli/util/progress.h"
#include "proto/bundle.h"
#include "proto/row.h"

#include <errno.h>
#include <inttypes.h>

#define NAME_SIZE ((size_t)2 * DIGEST_SIZE)

struct push_command {
	struct selection selection;
	struct push push;
};

void push_add(struct push *push, struct span name)
{
	if (name.len == NAME_SIZE)
		table_put(&push->names, &push->arena, name, arena_copy(&push->arena, name));
}

static int send_batch(struct push *push, const struct buf *names)
{
	struct command command = { .name = "push", .data = buf_span(names) };
	SCOPED(buf) storage = { 0 };
	struct span reply, row;
	struct why why;
	int r = names->failed || push->arena.failed ? why_set(&why, -ENOMEM, "out of memory")
						    : rpc_command(&command, &storage, &reply, &why);

	if (r != 0) {
		push->trouble = why;
	} else if (fields_find(reply, TAG_ROW, &row)) {
		if (!push->failed)
			why_set(&push->trouble, 0, "%s", row_text(row, "trouble"));
		push->uploaded += row_number(row, "uploaded");
		push->present += row_number(row, "present");
		push->failed += row_number(row, "failed");
	}
	return r;
}

int push_run(struct push *push)
{
	size_t cursor = 0, done = 0, total = push->names.count;
	SCOPED(buf) names = { 0 };
	struct progress bar;
	int r;

	progress_init(&bar);
	do {
		names.len = 0;
		for (size_t i = 0; i < PUSH_NAMES_MAX && done < total; i++, done++)
			field_put(&names, TRANSFER_NAME,
				  span_of(table_next(&push->names, &cursor), NAME_SIZE));
		r = send_batch(push, &names);
		if (total)
			progress_show(&bar, done, total, (double)done / (double)total);
	} while (r == 0 && done < total);
	progress_erase(&bar);
	return r;
}

static int take_name(struct selection *selection, struct span name)
{
	push_add(&CONTAINER_OF(selection, struct push_command, selection)->push, name);
	return CLI_DONE;
}

static int report(const struct push *push)
{
	printf("%" PRIu64 " uploaded, %" PRIu64 " already there, %" PRIu64 " failed\n",
	       push->uploaded, push->present, push->failed);
	return push->failed ? cli_fail("cannot upload to the remote: %s", push->trouble.text)
			    : CLI_DONE;
}

static int run_push(int argc, char **argv)
{
	struct push_command run = { .selection = { .take = take_name, .names_only = true } };
	int status = selection_parse(&run.selection, argc, argv);

	if (status == CLI_DONE && optind < argc)
		status = cli_usage_error("unexpected argument %s", argv[optind]);
	if (status == CLI_DONE)
		status = selection_fetch(&run.selection);
	if (status == CLI_DONE)
		status = push_run(&run.push) ? cli_fail("%s", run.push.trouble.text)
					     : report(&run.push);
	arena_deinit(&run.push.arena);
	replay_choice_deinit(&run.selection.choice);
	return status;
}

const struct cli_command cli_push = {
	.name = "push",
	.usage = SELECTION_USAGE,
	.summary = "Upload the entries that the remote lacks",
	.help = "The daemon needs --remote and --sign-key. A copy there that is damaged, or whose\n"
		"signer is not trusted, is replaced. If an upload fails, the status is "
		"1.\n\n" SELECTION_HELP "\nExample: cubinctl push --max-age 30d\n",
	.run = run_push,
};
