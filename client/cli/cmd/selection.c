#include "client/cli/cmd/selection.h"

#include "client/cli/util/cli.h"
#include "proto/bundle.h"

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

static int take_page(struct selection *selection, struct span page)
{
	struct reader reader = reader_of(page);
	struct field field;
	int status = CLI_DONE;

	while (status == CLI_DONE && field_next(&reader, &field)) {
		if (field.tag == (selection->names_only ? TRANSFER_NAME : TRANSFER_ENTRY))
			status = selection->take(selection, field.value);
		else if (field.tag == TRANSFER_ARCH)
			note_arch(&selection->choice, field_text(&reader, &field));
		selection->manifests += field.tag == TRANSFER_MANIFEST;
		selection->withheld += field.tag == TRANSFER_WITHHELD;
		selection->unvouched += field.tag == TRANSFER_UNVOUCHED;
		selection->answers += field.tag != TRANSFER_ARCH && field.tag != TRANSFER_CURSOR;
	}
	return status;
}

/* Takes every page of the answer, and frees the question. */
static int request_page(struct selection *selection, struct buf *question)
{
	SCOPED(buf) storage = { 0 };
	uint64_t cursor = 0;
	int status;

	if (selection->max_age_ms)
		field_put_number(question, TRANSFER_MAX_AGE_MS, selection->max_age_ms);
	field_put_number(question, TRANSFER_NAMES_ONLY, selection->names_only);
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
		status = take_page(selection, page);
	} while (status == CLI_DONE && cursor);
	buf_deinit(question);
	return status;
}

/* Returns whether the cache has it as it was recorded. Warns if not, unless `quietly`. */
static bool check_named_entry(const struct record_entry *entry, bool quietly)
{
	if (selection_has(entry))
		return true;
	if (!quietly)
		cli_fail("warning: the cache no longer has what %s made of %s", entry->compiler,
			 entry->input);
	return false;
}

static bool report(struct replay *replay, const struct replay_outcome *outcome,
		   const struct replay_progress *progress)
{
	struct selection *selection = CONTAINER_OF(replay, struct selection, replay);
	struct buf question = { 0 };

	(void)progress;
	if (outcome && outcome->end == REPLAY_SERVED && outcome->recorded) {
		field_put(&question, TRANSFER_NAME,
			  span_of(outcome->entry, sizeof(outcome->entry)));
		selection->status = request_page(selection, &question);
	} else if (outcome && outcome->end == REPLAY_SERVED) {
		field_put(&question, TRANSFER_REQUEST, buf_span(&outcome->canonical));
		field_put(&question, TRANSFER_TRACE, buf_span(&outcome->trace));
		selection->status = request_page(selection, &question);
	} else if (outcome && outcome->recorded && !outcome->is_retargeted) {
		selection->absent += !check_named_entry(outcome->recorded, replay->arch_count);
	} else if (outcome) {
		selection->absent++;
	}
	return selection->status == CLI_DONE;
}

static int replay_records(struct selection *selection, size_t arch_count)
{
	struct why why;

	selection->replay = (struct replay){ .archs = selection->choice.archs,
					     .arch_count = arch_count,
					     .toolkit = selection->choice.toolkit,
					     .lookup_only = true,
					     .report = report };
	for (size_t i = 0; i < selection->choice.record_count; i++) {
		selection->replay.record = &selection->choice.records[i];
		if (replay_run(&selection->replay, &why) < 0)
			return selection->status == CLI_DONE ? cli_fail("%s", why.text)
							     : selection->status;
	}
	return CLI_DONE;
}

static void put_archs(const struct replay_choice *choice, struct buf *question)
{
	for (size_t i = 0; i < choice->arch_count; i++)
		field_put_text(question, TRANSFER_ARCH, arch_format(choice->archs[i]).text);
}

static int take_nothing(struct selection *selection, struct span name)
{
	(void)selection, (void)name;
	return CLI_DONE;
}

bool selection_has(const struct record_entry *entry)
{
	struct selection selection = { .take = take_nothing, .names_only = true };
	struct buf question = { 0 };

	field_put(&question, TRANSFER_NAME, entry->name);
	return request_page(&selection, &question) == CLI_DONE && selection.answers;
}

/* Those that clients made, which a record names outright. */
static int request_named_entries(struct selection *selection, const struct record *record)
{
	int status = CLI_DONE;

	for (size_t i = 0; status == CLI_DONE && i < record->entry_count; i++) {
		const struct record_entry *entry = &record->entries[i];
		struct buf question = { 0 };
		put_archs(&selection->choice, &question);
		field_put(&question, TRANSFER_NAME, entry->name);
		status = request_page(selection, &question);
		/* A command is looked up again, as prewarm may have made another entry of it. */
		if (status == CLI_DONE && !entry->command && !selection->choice.arch_count)
			check_named_entry(entry, false);
	}
	return status;
}

static int request_entries(struct selection *selection)
{
	struct replay_choice *choice = &selection->choice;
	struct buf question = { 0 };

	if (choice->record_count == 0) {
		put_archs(choice, &question);
		return request_page(selection, &question);
	}
	for (size_t i = 0; i < choice->record_count; i++)
		if (request_named_entries(selection, &choice->records[i]) != CLI_DONE)
			return CLI_FAILED;
	if (choice->arch_count) {
		int status = replay_records(selection, choice->arch_count);
		if (status == CLI_DONE && selection->absent)
			cli_fail("warning: the cache lacks %zu of the recorded requests; `cubinctl "
				 "prewarm` builds them",
				 selection->absent);
		return status;
	}
	/* As recorded, and for whatever archs the cache has anything for. */
	field_put_number(&question, TRANSFER_ARCHS_ONLY, 1);
	int status = request_page(selection, &question);
	if (status == CLI_DONE)
		status = replay_records(selection, 0);
	return status == CLI_DONE && choice->arch_count
		       ? replay_records(selection, choice->arch_count)
		       : status;
}

int selection_fetch(struct selection *selection)
{
	rpc_save_manifests();
	int status = request_entries(selection);

	if (status == CLI_DONE && selection->withheld)
		cli_fail("warning: %zu left out, which users' own programs made; the daemon's "
			 "--share-uids says whose may leave it",
			 selection->withheld);
	if (status == CLI_DONE && selection->unvouched)
		cli_fail("warning: %zu left out, which the daemon did not compile and has no "
			 "trusted "
			 "signature for; `cubinctl ls` gives each entry's origin",
			 selection->unvouched);
	return status;
}

int selection_parse(struct selection *selection, int argc, char **argv)
{
	const struct cli_flag flags[] = {
		{ "arch", CLI_CALL, .target = &selection->choice, replay_choose_archs },
		{ "max-age", CLI_DURATION, .target = &selection->max_age_ms },
		{ "record", CLI_CALL, .target = &selection->choice, replay_choose_record },
		{ "toolkit", CLI_CALL, .target = &selection->choice, replay_choose_toolkit },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	if (selection->choice.toolkit && !selection->choice.record_count)
		return cli_usage_error("--toolkit goes with --record");
	return CLI_DONE;
}
