/* cubinctl export */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/atomic_file.h"
#include "client/cli/record/replay.h"
#include "client/cli/record/replay_args.h"
#include "client/cli/util/crypto.h"
#include "proto/bundle.h"
#include "proto/util/units.h"

#include <string.h>
#include <unistd.h>

struct export_run {
	struct replay_choice choice;
	uint64_t max_age_ms; /* 0 for any age */
	struct output_file file;
	struct buf rows;
	struct table written; /* digests, in the arena */
	struct arena arena;
	uint64_t size;

	struct replay replay;
	size_t absent;
	size_t withheld;
	size_t answers; /* entries that came or were withheld */
	int status;
};

static int write_bytes(struct export_run *run, const struct buf *bytes)
{
	run->size += bytes->len;
	return bytes->failed ? cli_fail("out of memory")
			     : output_write(&run->file, buf_span(bytes));
}

static int write_entry(struct export_run *run, struct span entry)
{
	struct bundle_row row = { .size = entry.len };

	if (entry.len < ENTRY_KEY_OFFSET + DIGEST_SIZE)
		return cli_fail("the daemon sent a malformed entry");
	memcpy(row.key, entry.data + ENTRY_KEY_OFFSET, DIGEST_SIZE);
	sha256_of(row.digest, entry);
	if (table_get(&run->written, span_of(row.digest, DIGEST_SIZE)))
		return CLI_DONE;
	if (run->written.count == LIMIT_BUNDLE_ENTRIES)
		return cli_fail("a bundle holds at most %zu entries", LIMIT_BUNDLE_ENTRIES);
	char *digest = arena_copy(&run->arena, span_of(row.digest, DIGEST_SIZE));
	if (!digest || table_add(&run->written, span_of(digest, DIGEST_SIZE), digest) < 0)
		return cli_fail("out of memory");
	buf_append(&run->rows, &row, sizeof(row));
	run->size += entry.len;
	return output_write(&run->file, entry);
}

/* The plain arch stands for all of its spellings, as it does in prewarm. */
static void note_arch(struct replay_choice *choice, const char *text)
{
	struct arch arch;

	if (!arch_parse(&arch, span_of_text(text)) || !arch.number)
		return;
	struct arch both[] = { { .number = arch.number }, arch };
	for (size_t i = 0; i < COUNT_OF(both); i++)
		if (!replay_choice_has_arch(choice, both[i]) && choice->arch_count < ARCH_LIST_MAX)
			choice->archs[choice->arch_count++] = both[i];
}

static int take_page(struct export_run *run, struct span page)
{
	struct reader reader = reader_of(page);
	struct field field;
	int status = CLI_DONE;

	while (status == CLI_DONE && field_next(&reader, &field)) {
		if (field.tag == TRANSFER_ENTRY)
			status = write_entry(run, field.value);
		else if (field.tag == TRANSFER_ARCH)
			note_arch(&run->choice, field_text(&reader, &field));
		run->withheld += field.tag == TRANSFER_WITHHELD;
		run->answers += field.tag == TRANSFER_WITHHELD || field.tag == TRANSFER_ENTRY;
	}
	return status;
}

/* Takes every page of the answer, and frees the question. */
static int request_page(struct export_run *run, struct buf *question)
{
	struct buf storage = { 0 };
	uint64_t cursor = 0;
	int status;

	if (run->max_age_ms)
		field_put_number(question, TRANSFER_MAX_AGE_MS, run->max_age_ms);
	size_t fixed = question->len;
	do {
		struct span reply, page;
		question->len = fixed;
		field_put_number(question, TRANSFER_CURSOR, cursor);
		struct command command = { .name = "export", .data = buf_span(question) };
		status = question->failed ? cli_fail("out of memory")
					  : cli_ask(&command, &storage, &reply);
		if (status != CLI_DONE)
			break;
		fields_find(reply, TAG_DATA, &page);
		cursor = fields_number(page, TRANSFER_CURSOR, 0);
		status = take_page(run, page);
	} while (status == CLI_DONE && cursor);
	buf_deinit(&storage);
	buf_deinit(question);
	return status;
}

static bool report(struct replay *replay, const struct replay_outcome *outcome,
		   const struct replay_progress *progress)
{
	struct export_run *run = CONTAINER_OF(replay, struct export_run, replay);
	struct buf question = { 0 };

	(void)progress;
	if (outcome && outcome->end == REPLAY_SERVED) {
		field_put(&question, TRANSFER_REQUEST, buf_span(&outcome->canonical));
		field_put(&question, TRANSFER_TRACE, buf_span(&outcome->trace));
		run->status = request_page(run, &question);
	} else if (outcome) {
		run->absent++;
	}
	return run->status == CLI_DONE;
}

static int replay_records(struct export_run *run, size_t arch_count)
{
	struct why why;

	run->replay = (struct replay){ .archs = run->choice.archs,
				       .arch_count = arch_count,
				       .toolkit = run->choice.toolkit,
				       .lookup_only = true,
				       .report = report };
	for (size_t i = 0; i < run->choice.record_count; i++) {
		run->replay.record = &run->choice.records[i];
		if (replay_run(&run->replay, &why) < 0)
			return run->status == CLI_DONE ? cli_fail("%s", why.text) : run->status;
	}
	return CLI_DONE;
}

static void put_archs(const struct replay_choice *choice, struct buf *question)
{
	for (size_t i = 0; i < choice->arch_count; i++)
		field_put_text(question, TRANSFER_ARCH, arch_format(choice->archs[i]).text);
}

/* Those that clients made, which a record names outright. */
static int write_named_entries(struct export_run *run, const struct record *record)
{
	int status = CLI_DONE;

	for (size_t i = 0; status == CLI_DONE && i < record->entry_count; i++) {
		const struct record_entry *entry = &record->entries[i];
		size_t answers = run->answers;
		struct buf question = { 0 };
		put_archs(&run->choice, &question);
		field_put(&question, TRANSFER_NAME, entry->name);
		status = request_page(run, &question);
		if (status == CLI_DONE && answers == run->answers && !run->choice.arch_count &&
		    !run->max_age_ms)
			cli_fail("warning: the cache no longer has what %s made of %s",
				 entry->compiler, entry->input);
	}
	return status;
}

static int write_entries(struct export_run *run)
{
	struct replay_choice *choice = &run->choice;
	struct buf question = { 0 };

	if (choice->record_count == 0) {
		put_archs(choice, &question);
		return request_page(run, &question);
	}
	for (size_t i = 0; i < choice->record_count; i++)
		if (write_named_entries(run, &choice->records[i]) != CLI_DONE)
			return CLI_FAILED;
	if (choice->arch_count) {
		int status = replay_records(run, choice->arch_count);
		if (status == CLI_DONE && run->absent)
			cli_fail("warning: the cache lacks %zu of the recorded requests; `cubinctl "
				 "prewarm` builds them",
				 run->absent);
		return status;
	}
	/* As recorded, and for whatever archs the cache has anything for. */
	field_put_number(&question, TRANSFER_ARCHS_ONLY, 1);
	int status = request_page(run, &question);
	if (status == CLI_DONE)
		status = replay_records(run, 0);
	return status == CLI_DONE && choice->arch_count ? replay_records(run, choice->arch_count)
							: status;
}

static int write_bundle(struct export_run *run, const char *path)
{
	struct buf mark = { 0 };

	crypto_get(); /* before there is a file to leave behind */
	int status = output_open(&run->file, path);
	filemark_put(&mark, FILEMARK_BUNDLE);
	if (status == CLI_DONE)
		status = write_bytes(run, &mark);
	if (status == CLI_DONE)
		status = write_entries(run);
	if (status == CLI_DONE && run->withheld)
		cli_fail("warning: %zu left out, which users' own programs made; the daemon's "
			 "--share-uids says whose may leave it",
			 run->withheld);
	bundle_finish_index(&run->rows, sha256_of);
	if (status == CLI_DONE)
		status = write_bytes(run, &run->rows);
	buf_deinit(&mark);
	status = output_close(&run->file, status);
	/* Standard output may be where the bundle went. */
	if (status == CLI_DONE)
		fprintf(run->file.temporary[0] ? stdout : stderr, "%zu %s exported, %s\n",
			run->written.count, run->written.count == 1 ? "entry" : "entries",
			format_size(run->size).text);
	return status;
}

static int take_option(struct export_run *run, int option)
{
	if (option == 'a')
		return replay_choose_archs(&run->choice, optarg);
	if (option == 't')
		return replay_choose_toolkit(&run->choice, optarg);
	if (option == 'r')
		return replay_choose_record(&run->choice, optarg);
	return cli_take_duration("--max-age", &run->max_age_ms);
}

static int run_export(int argc, char **argv)
{
	static const struct option longs[] = { { "arch", required_argument, NULL, 'a' },
					       { "max-age", required_argument, NULL, 'm' },
					       { "record", required_argument, NULL, 'r' },
					       { "toolkit", required_argument, NULL, 't' },
					       { 0 } };
	struct export_run run = { 0 };
	int status = CLI_DONE;

	for (int option; status == CLI_DONE && (option = cli_option(argc, argv, "", longs)) != -1;)
		status = take_option(&run, option);
	if (status == CLI_DONE && argc - optind != 1)
		status = cli_usage_error("name one file to write");
	if (status == CLI_DONE && run.choice.toolkit && !run.choice.record_count)
		status = cli_usage_error("--toolkit goes with --record");
	if (status == CLI_DONE && strcmp(argv[optind], "-") == 0 && isatty(STDOUT_FILENO))
		status = cli_usage_error("a bundle is not for a terminal");
	if (status == CLI_DONE)
		status = write_bundle(&run, argv[optind]);

	table_deinit(&run.written, NULL);
	arena_deinit(&run.arena);
	buf_deinit(&run.rows);
	replay_choice_deinit(&run.choice);
	return status;
}

const struct cli_command cli_export = {
	.name = "export",
	.usage = "BUNDLE [--arch A[,A...]] [--max-age TIME] [--record FILE]... [--toolkit DIR]",
	.summary = "Write entries of the cache to one file, for other machines",
	.help = "The bundle hits under any path, user and host name. If the daemon has a signing\n"
		"key, the entries are signed. \"-\" is standard output.\n\n"
		"  --arch A[,A...]    only for these GPUs: sm_90 takes in sm_90a and compute_90\n"
		"  --max-age TIME     only what was built or used this recently: 90m, 12h, 7d\n"
		"  --record FILE      only what this record asks for; nothing is built\n"
		"  --toolkit DIR      with --record: as `cubinctl prewarm --toolkit` built it\n"
		"\nExample: cubinctl export app.bundle --record app.record --arch sm_90\n",
	.run = run_export,
};
