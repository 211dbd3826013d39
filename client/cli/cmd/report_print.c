/* A report for people, and for scripts. */
#include "client/cli/cmd/report.h"
#include "client/cli/util/entries.h"
#include "client/cli/util/terminal.h"
#include "proto/row.h"

#include <inttypes.h>
#include <string.h>

#define LABEL "%-10s"

static void print_wait(struct span row)
{
	printf("  %9s  ", cli_duration(row_number(row, "waited_microseconds")).text);
}

static void print_counts(struct span row)
{
	for (enum outcome outcome = 0; outcome < OUTCOME_WORK_AHEAD; outcome++)
		printf("%s%" PRIu64 " %s", outcome ? ", " : "",
		       row_number(row, outcome_name(outcome)), outcome_name(outcome));
	puts(" through");
}

static void print_whole(struct span row)
{
	terminal_printf(BOLD, LABEL, "service");
	cli_print_word(stdout, row_text(row, "service"));
	fputs(", started ", stdout);
	entry_print_time(row_number(row, "started"));
	terminal_printf(BOLD, "\n" LABEL, "waited");
	puts(cli_duration(row_number(row, "waited_microseconds")).text);
	terminal_printf(BOLD, LABEL, "saved");
	puts(cli_duration(row_number(row, "saved_microseconds")).text);
	terminal_printf(BOLD, LABEL, "requests");
	print_counts(row);
	if (!row_number(row, "ahead_fetched") && !row_number(row, "ahead_compiled"))
		return;
	terminal_printf(BOLD, LABEL, "ahead");
	printf("%" PRIu64 " fetched and %" PRIu64 " compiled, of which %" PRIu64 " used\n",
	       row_number(row, "ahead_fetched"), row_number(row, "ahead_compiled"),
	       row_number(row, "ahead_used"));
}

static void print_compiler(struct span row)
{
	cli_print_word(stdout, row_text(row, "compiler"));
	fputs(": ", stdout);
	print_counts(row);
}

static void print_reason(struct span row)
{
	bool passed = strcmp(row_text(row, "outcome"), outcome_name(OUTCOME_PASSED)) == 0;

	printf("%" PRIu64 " %s (", row_number(row, "count"),
	       passed ? "passed through" : "compiled");
	cli_print_word(stdout, row_text(row, "reason"));
	fputs(row_number(row, "count") > 1 ? "), such as: " : "): ", stdout);
	cli_print_word(stdout, row_text(row, "example"));
	putchar('\n');
}

static void print_slow(struct span row)
{
	printf("%-9s ", row_text(row, "outcome"));
	cli_print_word(stdout, row_text(row, "compiler"));
	fputs("  ", stdout);
	cli_print_word(stdout, *row_text(row, "name") ? row_text(row, "name") : "(no name)");
	putchar('\n');
}

static void print_section(const char *title, const struct buf *rows, void (*print)(struct span row))
{
	struct span row;

	if (rows->len)
		terminal_printf(BOLD, "\n%s\n", title);
	for (struct reader reader = reader_of(buf_span(rows)); row_next(&reader, &row);) {
		print_wait(row);
		print(row);
	}
}

void report_print_text(const struct report *report)
{
	struct span whole = buf_span(&report->whole);
	uint64_t gain_us = row_number(whole, "next_step_microseconds");

	print_whole(whole);
	print_section("By compiler", &report->compilers, print_compiler);
	print_section("Why it compiled", &report->reasons, print_reason);
	print_section("Longest waits", &report->slowest, print_slow);
	terminal_printf(BOLD, "\nNext step");
	if (gain_us)
		printf(", which saves up to %s", cli_duration(gain_us).text);
	printf("\n  %s\n", row_text(whole, "next_step_text"));
}

static void print_json_list(const char *name, const struct buf *rows)
{
	const char *comma = "";
	struct span row;

	printf(",\n \"%s\": [", name);
	for (struct reader reader = reader_of(buf_span(rows)); row_next(&reader, &row);
	     comma = ",") {
		printf("%s\n  ", comma);
		cli_print_json_row(stdout, row);
	}
	putchar(']');
}

void report_print_json(const struct report *report)
{
	putchar('{');
	cli_print_json_members(stdout, buf_span(&report->whole));
	print_json_list("compilers", &report->compilers);
	print_json_list("reasons", &report->reasons);
	print_json_list("slowest", &report->slowest);
	puts("}");
}
