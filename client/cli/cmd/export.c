/* cubinctl export */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/atomic_file.h"
#include "client/cli/cmd/selection.h"
#include "client/util/crypto.h"
#include "proto/bundle.h"
#include "proto/util/units.h"

#include <string.h>
#include <unistd.h>

struct export_run {
	struct selection selection;
	struct output_file file;
	struct buf rows;
	struct table written; /* digests, in the arena */
	struct arena arena;
	uint64_t size;
};

static int write_bytes(struct export_run *run, const struct buf *bytes)
{
	run->size += bytes->len;
	return bytes->failed ? cli_fail("out of memory")
			     : output_write(&run->file, buf_span(bytes));
}

static int write_entry(struct selection *selection, struct span entry)
{
	struct export_run *run = CONTAINER_OF(selection, struct export_run, selection);
	struct bundle_row row = { .size = entry.len };

	if (entry.len < ENTRY_KEY_OFFSET + DIGEST_SIZE)
		return cli_fail("the daemon sent a malformed entry");
	memcpy(row.key, entry.data + ENTRY_KEY_OFFSET, DIGEST_SIZE);
	cli_sha256(row.digest, entry);
	if (!table_put(&run->written, &run->arena, span_of(row.digest, DIGEST_SIZE), run))
		return run->arena.failed ? cli_fail("out of memory") : CLI_DONE;
	if (run->written.count > LIMIT_BUNDLE_ENTRIES)
		return cli_fail("a bundle holds at most %zu entries", LIMIT_BUNDLE_ENTRIES);
	buf_append(&run->rows, &row, sizeof(row));
	run->size += entry.len;
	return output_write(&run->file, entry);
}

static int write_bundle(struct export_run *run, const char *path)
{
	SCOPED(buf) mark = { 0 };

	cli_crypto(); /* before there is a file to leave behind */
	int status = output_open(&run->file, path);
	filemark_put(&mark, FILEMARK_BUNDLE);
	if (status == CLI_DONE)
		status = write_bytes(run, &mark);
	if (status == CLI_DONE)
		status = selection_fetch(&run->selection);
	size_t count = run->written.count - run->selection.manifests;
	if (status == CLI_DONE && !count)
		status = cli_fail("there is nothing to export, so no bundle was written");
	bundle_finish_index(&run->rows, sha256_of);
	if (status == CLI_DONE)
		status = write_bytes(run, &run->rows);
	status = output_close(&run->file, status);
	/* Standard output may be where the bundle went. */
	if (status == CLI_DONE)
		fprintf(run->file.temporary[0] ? stdout : stderr, "%zu %s exported, %s\n", count,
			count == 1 ? "entry" : "entries", format_size(run->size).text);
	return status;
}

static int run_export(int argc, char **argv)
{
	struct export_run run = { .selection.take = write_entry };
	int status = selection_parse(&run.selection, argc, argv);

	if (status == CLI_DONE && argc - optind != 1)
		status = cli_usage_error("name one file to write");
	if (status == CLI_DONE && strcmp(argv[optind], "-") == 0 && isatty(STDOUT_FILENO))
		status = cli_usage_error("a bundle is not for a terminal");
	for (size_t i = 0; status == CLI_DONE && i < run.selection.choice.record_count; i++)
		status = output_check_spares(argv[optind], run.selection.choice.records[i].path);
	if (status == CLI_DONE)
		status = write_bundle(&run, argv[optind]);

	arena_deinit(&run.arena);
	buf_deinit(&run.rows);
	replay_choice_deinit(&run.selection.choice);
	return status;
}

const struct cli_command cli_export = {
	.name = "export",
	.usage = "BUNDLE " SELECTION_USAGE,
	.summary = "Write entries of the cache to one file, for other machines",
	.help = "The bundle hits under any path, user and host name. If the daemon has a signing\n"
		"key, it signs the entries that it compiled. \"-\" is standard "
		"output.\n\n" SELECTION_HELP
		"\nExample: cubinctl export app.bundle --record app.record --arch sm_90\n",
	.run = run_export,
};
