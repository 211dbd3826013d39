/* cubinctl explain. The daemon worked out each cause when the miss happened. */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/entries.h"
#include "client/cli/util/terminal.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void print_miss(struct span row)
{
	const char *outcome = row_text(row, "outcome");

	entry_print_time(row_number(row, "time"));
	fputs("  ", stdout);
	entry_print_id(row_text(row, "id"), SHORT_ID + 2);
	entry_print_name(row);
	fputs(*row_text(row, "arch") ? " for " : "", stdout);
	cli_print_word(stdout, row_text(row, "arch"));
	if (*outcome) {
		fputs(", ", stdout);
		cli_print_word(stdout, outcome);
		printf(" %s %s", strcmp(outcome, "compiled") ? "after" : "in",
		       cli_duration(row_number(row, "microseconds")).text);
	}
	if (row_number(row, "container"))
		fputs(", in a container", stdout);
	else if (*outcome && row_number(row, "uid") != geteuid())
		printf(", uid %" PRIu64, row_number(row, "uid"));
	fputs("\n    ", stdout);
	cli_print_word(stdout, row_text(row, "cause"));
	if (cli_is_name(row_text(row, "nearest")))
		terminal_printf(FAINT, "  [nearest %.*s]", SHORT_ID, row_text(row, "nearest"));
	putchar('\n');
}

static void print_misses(struct span reply, bool json)
{
	struct span row;
	size_t count = 0;

	for (struct reader rows = reader_of(reply); row_next(&rows, &row); count++) {
		if (json)
			cli_print_json_element(row, count);
		else
			print_miss(row);
	}
	if (json)
		cli_print_json_end(count);
	else if (count == 0)
		puts("No miss is on record.");
}

static int run_explain(int argc, char **argv)
{
	SCOPED(buf) storage = { 0 }, wishes = { 0 };
	struct span reply;
	uint64_t last = 0;
	bool json = false;
	const struct cli_flag flags[] = {
		{ "last", CLI_COUNT, .target = &last, .letter = 'n' },
		{ "json", CLI_SWITCH, .target = &json },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, 1);
	row_put_number(&wishes, "last", last);
	struct command command = { .name = "explain",
				   .arguments = (const char *const *)argv + optind,
				   .argument_count = (size_t)(argc - optind),
				   .data = buf_span(&wishes) };
	int status = cli_ask(&command, &storage, &reply);
	if (status == CLI_DONE)
		print_misses(reply, json);
	return status;
}

const struct cli_command cli_explain = {
	.name = "explain",
	.usage = "[ID] [--last N] [--json]",
	.summary = "Say why the latest misses missed",
	.help = "Each is set against the nearest entry that the cache had: the file that changed "
		"or\n"
		"is now shadowed, or the option, source, arch or compiler that differs. Or it "
		"says\n"
		"that the entry was evicted. With an ID, it explains the miss that made that "
		"entry.\n\n"
		"  -n, --last N   how many; the default is 20, and the latest comes last\n"
		"  --json         a JSON array\n",
	.run = run_explain,
};
