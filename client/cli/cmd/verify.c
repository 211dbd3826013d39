/* cubinctl verify */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/progress.h"
#include "client/cli/cmd/verify_rebuild.h"
#include "client/cli/util/terminal.h"
#include "proto/service.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <stdlib.h>
#include <string.h>

#define DEFAULT_SAMPLE 10
#define SKIPS_PRINTED 10

struct id_text {
	char text[2 * DIGEST_SIZE + 1];
};

struct verification {
	uint64_t sample; /* 0 unless entries are to be built again */
	struct progress bar;
	size_t expected; /* for the bar */
	size_t checked;
	size_t manifests; /* among them */
	size_t damaged;
	struct buf candidates; /* a struct id_text for each sound entry that has a request */
	size_t outcomes[REBUILD_SKIPPED + 1];
};

static void print_finding(struct verification *run, struct span row, enum colour colour,
			  const char *verdict, const char *detail)
{
	progress_erase(&run->bar);
	entry_print_id(row_text(row, "id"), SHORT_ID + 2);
	entry_print_name(row);
	terminal_printf(colour, " %s", verdict);
	cli_print_word(stdout, detail);
	putchar('\n');
}

/* Only the administrator may have the whole file checked; others skip that part. */
static int check_file(void)
{
	SCOPED(buf) storage = { 0 };
	struct span reply = { 0 };
	struct why why;
	int r = rpc_command(&(struct command){ .name = "verify-file" }, &storage, &reply, &why);

	if (r != 0 && r != FAILURE_DENIED)
		return cli_fail("%s", why.text);
	if (row_number(row_first(reply), "damaged"))
		return cli_fail("the store was damaged, and has been set aside and started afresh");
	return CLI_DONE;
}

static bool count_entry(void *context, struct span row)
{
	(void)row;
	((struct verification *)context)->expected++;
	return true;
}

static bool note_checked(void *context, struct span row)
{
	struct verification *run = context;
	struct id_text id;

	if (row_number(row, "damaged")) {
		run->damaged++;
		print_finding(run, row, RED, "was damaged", ", and has been removed");
	} else if (run->sample && strcmp(row_text(row, "request_kept"), "whole") == 0) {
		snprintf(id.text, sizeof(id.text), "%s", row_text(row, "id"));
		buf_append(&run->candidates, &id, sizeof(id));
	}
	run->manifests += strcmp(row_text(row, "kind"), MANIFEST_LABEL) == 0;
	if (++run->checked <= run->expected)
		progress_show(&run->bar, run->checked, run->expected,
			      (double)run->checked / (double)run->expected);
	return true;
}

static int check_entries(struct verification *run)
{
	progress_init(&run->bar);
	int status = run->bar.wanted ? entries_visit("ls", count_entry, run) : CLI_DONE;

	if (status == CLI_DONE)
		status = entries_visit("verify", note_checked, run);
	progress_erase(&run->bar);
	size_t count = run->checked - run->manifests;
	if (status == CLI_DONE)
		printf("%zu %s checked, %zu damaged\n", count, count == 1 ? "entry" : "entries",
		       run->damaged);
	return status;
}

static int rebuild_one(struct verification *run, const char *id)
{
	SCOPED(whole_entry) entry = { 0 };
	struct why why;
	int r = entry_fetch(&entry, id, &why);

	if (r == 0)
		r = rebuild_entry(&entry, &why);
	else if (r > 0)
		r = REBUILD_SKIPPED; /* It has left the store since it was checked. */
	if (r == REBUILD_DIFFERS)
		print_finding(run, entry.row, RED, "builds otherwise: ", why.text);
	if (r == REBUILD_SKIPPED && entry.row.len && run->outcomes[r] < SKIPS_PRINTED)
		print_finding(run, entry.row, YELLOW, "is passed over: ", why.text);
	if (r < 0) {
		progress_erase(&run->bar);
		return cli_fail("%s", why.text);
	}
	run->outcomes[r]++;
	return CLI_DONE;
}

/* Draws entries at random, until enough of them could be built. */
static int rebuild_sample(struct verification *run)
{
	struct id_text *ids = (struct id_text *)run->candidates.data;
	size_t left = run->candidates.len / sizeof(*ids), built = 0;
	size_t unkept = run->checked - run->damaged - left;

	if (run->candidates.failed)
		return cli_fail("out of memory");
	progress_init(&run->bar);
	srand48((long)monotonic_us());
	while (left && built < run->sample) {
		size_t total = built + left < run->sample ? built + left : run->sample;
		size_t drawn = (size_t)lrand48() % left;
		progress_show(&run->bar, built, total, (double)built / (double)total);
		if (rebuild_one(run, ids[drawn].text) != CLI_DONE)
			return CLI_FAILED;
		ids[drawn] = ids[--left];
		built = run->outcomes[REBUILD_SAME] + run->outcomes[REBUILD_DIFFERS];
	}
	progress_erase(&run->bar);
	printf("%zu built again, %zu different, %zu passed over", built,
	       run->outcomes[REBUILD_DIFFERS], run->outcomes[REBUILD_SKIPPED]);
	if (unkept)
		printf("; %zu without a kept request", unkept);
	putchar('\n');
	if (run->outcomes[REBUILD_DIFFERS])
		return cli_fail("what differs is still served; `cubinctl rm ID` removes it");
	return built || !run->checked ? CLI_DONE : cli_fail("no entry could be built again");
}

static int take_sample(void *target, const char *value)
{
	uint64_t *sample = target;

	*sample = UINT64_MAX;
	if (strcmp(value, "all") == 0 || (parse_count(value, sample) && *sample))
		return CLI_DONE;
	return cli_usage_error("--sample takes a number above zero, not \"%s\"", value);
}

static int run_verify(int argc, char **argv)
{
	struct verification run = { 0 };
	bool recompile = false;
	const struct cli_flag flags[] = {
		{ "recompile", CLI_SWITCH, .target = &recompile },
		{ "sample", CLI_CALL, .target = &run.sample, take_sample },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 0);
	if (run.sample && !recompile)
		return cli_usage_error("--sample goes with --recompile");
	if (recompile && !run.sample)
		run.sample = DEFAULT_SAMPLE;

	int status = check_file();
	if (status == CLI_DONE)
		status = check_entries(&run);
	if (status == CLI_DONE && recompile)
		status = rebuild_sample(&run);
	buf_deinit(&run.candidates);
	return run.damaged ? CLI_FAILED : status;
}

const struct cli_command cli_verify = {
	.name = "verify",
	.usage = "[--recompile [--sample N]]",
	.summary = "Check every checksum in the store, and remove what is damaged",
	.help = "Fails if anything was damaged. Every hit checks its own entry anyway.\n\n"
		"  --recompile   also build entries drawn at random again, and fail if any "
		"differs,\n"
		"                or if none can be built: each needs its files and its compiler\n"
		"  --sample N    how many, or all; the default is 10\n",
	.run = run_verify,
};
