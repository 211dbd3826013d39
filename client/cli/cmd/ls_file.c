#include "client/cli/cmd/ls_file.h"

#include "client/record/retarget.h"
#include "client/cli/cmd/spool.h"
#include "client/cli/util/bundle_batches.h"
#include "client/cli/util/cli.h"
#include "client/rpc/connect.h"
#include "compiler/request_name.h"
#include "proto/row.h"

#include <errno.h>
#include <string.h>

struct visitor {
	bool (*visit)(void *context, struct span row);
	void *context;
	uint64_t count;
	bool done;
};

static void hand_over(struct visitor *visitor, const struct buf *row)
{
	visitor->done = visitor->done || !visitor->visit(visitor->context, buf_span(row));
}

/* Only a daemon opens entries, and a system daemon does so only for its administrator. */
static int describe_batch(void *context, const char *path, struct buf *batch)
{
	struct command command = { .name = "describe", .data = buf_span(batch) };
	struct visitor *visitor = context;
	SCOPED(buf) storage = { 0 };
	struct span reply = { 0 }, cells;
	struct why why;
	int r = visitor->done ? 0 : rpc_command(&command, &storage, &reply, &why);

	command.connect_flags = CONNECT_OWN;
	if (r == FAILURE_DENIED)
		r = rpc_command(&command, &storage, &reply, &why);
	for (struct reader rows = reader_of(reply); r == 0 && row_next(&rows, &cells);) {
		SCOPED(buf) row = { 0 };
		struct cell cell;
		for (struct reader each = reader_of(cells); row_next_cell(&each, &cell);)
			if (cell.text)
				row_put_text(&row, cell.name, cell.text);
			else
				row_put_number(&row, cell.name,
					       strcmp(cell.name, "number") ? cell.number
									   : ++visitor->count);
		hand_over(visitor, &row);
	}
	return r ? cli_fail("cannot list %s: %s", path, why.text) : CLI_DONE;
}

static void visit_call(struct visitor *visitor, const struct record_call *call)
{
	const struct request *request = &call->request;
	struct span shown = request_name_shown(request, span_of("", 0));
	SCOPED(buf) row = { 0 }, name = { 0 };
	struct arch arch;

	buf_append(&name, shown.data, shown.len);
	row_put_number(&row, "number", ++visitor->count);
	row_put_text(&row, "kind", request_type(request)->label);
	row_put_text(&row, "name", buf_text(&name));
	row_put_text(&row, "arch",
		     retarget_current_arch(request, &arch) ? arch_format(arch).text : "");
	row_put_number(&row, "bytes",
		       span_of_text(request->source).len + request_header_bytes(request));
	row_put_number(&row, "failed", call->obstacle || call->flags & CALL_REFUSED);
	row_put_number(&row, "compile_microseconds", call->micros);
	hand_over(visitor, &row);
}

static void visit_entry(struct visitor *visitor, const struct record_entry *entry)
{
	char id[2 * DIGEST_SIZE + 1];
	SCOPED(buf) row = { 0 };

	hex_encode(id, entry->name.data + DIGEST_SIZE, DIGEST_SIZE);
	row_put_number(&row, "number", ++visitor->count);
	row_put_text(&row, "id", id);
	row_put_text(&row, "kind", entry->compiler);
	row_put_text(&row, "name", entry->input);
	hand_over(visitor, &row);
}

static int visit_record(struct visitor *visitor, const char *path)
{
	SCOPED(record) record = { 0 };
	struct why why;
	int r = record_open_and_warn(&record, path, &why);

	for (size_t i = 0; r == 0 && i < record.call_count; i++)
		if (!request_type(&record.calls[i].request)->is_step)
			visit_call(visitor, &record.calls[i]);
	for (size_t i = 0; r == 0 && i < record.entry_count; i++)
		visit_entry(visitor, &record.entries[i]);
	return r < 0 ? cli_fail("%s", why.text) : CLI_DONE;
}

int file_visit(const char *path, bool (*visit)(void *context, struct span row), void *context)
{
	struct visitor visitor = { .visit = visit, .context = context };
	SCOPED(buf) start = { 0 };
	struct bundle bundle;
	struct why why;

	buf_read_file(&start, path, FILEMARK_SIZE);
	if (filemark_check(buf_span(&start), FILEMARK_BUNDLE, &why) == -EBADMSG)
		return visit_record(&visitor, path);
	int status = bundle_open(&bundle, path, cli_sha256, &why) < 0
			     ? cli_fail("%s", why.text)
			     : bundle_each_batch(path, &bundle, describe_batch, &visitor);
	bundle_close(&bundle);
	return status;
}
