/* cubinctl ls. The daemon sends what this user may see; choosing and sorting happen here. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/ls_file.h"
#include "client/cli/util/entries.h"
#include "client/util/process.h"
#include "compiler/adapters.h"
#include "client/cli/util/origin_filter.h"
#include "client/cli/cmd/replay_args.h"
#include "client/cli/util/terminal.h"
#include "compiler/demangle.h"
#include "proto/service.h"
#include "proto/util/units.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct order {
	const char *name;
	const char *cell;
	bool greatest_first;
};

/* The first is the daemon's own. */
static const struct order orders[] = {
	{ "created", "number", false },
	{ "used", "used_microseconds", true },
	{ "size", "bytes", true },
	{ "hits", "hits", true },
	{ "time", "compile_microseconds", true },
	{ "name", "name", false },
	{ "arch", "arch", false },
};

struct listing {
	const char *file; /* NULL for the store */
	struct origin_filter origin;
	const char *pattern;
	const char *kind;
	struct replay_choice choice; /* of archs */
	uint64_t max_age_ms;
	uint64_t min_size;
	bool pinned;
	bool failed;

	const struct order *order;
	bool reverse;
	uint64_t limit;
	bool json;
	bool quiet;

	size_t printed;
	struct buf held; /* an array of struct held_row */
	struct arena arena;
};

struct held_row {
	struct span row;
	const char *text; /* these two are what it is sorted by */
	uint64_t number;
};

/* The plain arch stands for all of its spellings, as it does in export. */
static bool arch_fits(const struct replay_choice *choice, const char *text)
{
	struct arch arch;

	return arch_parse(&arch, span_of_text(text)) &&
	       (replay_choice_has_arch(choice, arch) ||
		replay_choice_has_arch(choice, (struct arch){ .number = arch.number }));
}

/* By its whole name, its program's, or any one of the kernels that its name lists. */
static bool name_fits(const char *pattern, struct span row)
{
	const char *name = row_text(row, "name");
	char readable[DEMANGLED_MAX], *start = readable;
	int depth = 0;

	demangle(readable, name);
	if (fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, readable, 0) == 0 ||
	    fnmatch(pattern, row_text(row, "program"), 0) == 0)
		return true;
	for (char *at = readable; *at; at++) {
		depth += (*at == '<') - (*at == '>');
		if (depth || !(text_starts_with(at, ", ") || text_starts_with(at, " and ")))
			continue;
		*at = 0;
		if (fnmatch(pattern, start, 0) == 0)
			return true;
		start = at + strlen(", ");
	}
	return fnmatch(pattern, start, 0) == 0;
}

static bool is_wanted(const struct listing *listing, struct span row)
{
	uint64_t fresh_until = row_number(row, "used") + (listing->max_age_ms + 999) / 1000;

	return (!listing->pattern || name_fits(listing->pattern, row)) &&
	       (listing->kind ? strcmp(listing->kind, row_text(row, "kind")) == 0
			      : strcmp(MANIFEST_LABEL, row_text(row, "kind")) != 0) &&
	       (!listing->choice.arch_count ||
		arch_fits(&listing->choice, row_text(row, "arch"))) &&
	       (!listing->max_age_ms || fresh_until >= (uint64_t)time(NULL)) &&
	       origin_filter_passes(&listing->origin, row) &&
	       row_number(row, "bytes") >= listing->min_size &&
	       (!listing->pinned || row_number(row, "pinned")) &&
	       (!listing->failed || row_number(row, "failed"));
}

static void print_line(struct span row, bool first)
{
	uint64_t compile_us = row_number(row, "compile_microseconds");
	char origin[24];

	if (first) {
		terminal_printf(BOLD, "%-13s %-15s %-11s %10s %9s %7s  %-16s  %-16s %s", "ID",
				"KIND", "ARCH", "SIZE", "TIME", "HITS", "USED", "ORIGIN", "NAME");
		putchar('\n');
	}
	entry_print_id(row_text(row, "id"), SHORT_ID + 2);
	entry_print_padded(row_text(row, "kind"), 16);
	entry_print_padded(*row_text(row, "arch") ? row_text(row, "arch") : "-", 12);
	printf("%10s %9s %7" PRIu64 "  ", format_size(row_number(row, "bytes")).text,
	       compile_us ? cli_duration(compile_us).text : "-", row_number(row, "hits"));
	if (row_number(row, "used"))
		entry_print_time(row_number(row, "used"));
	else
		printf("%-16s", "-");
	fputs("  ", stdout);
	snprintf(origin, sizeof(origin), "%.8s%s%.8s",
		 *row_text(row, "origin") ? row_text(row, "origin") : "-",
		 *row_text(row, "signer") ? ":" : "", row_text(row, "signer"));
	entry_print_padded(origin, 17);
	entry_print_name(row);
	if (row_number(row, "failed"))
		terminal_printf(RED, " (error)");
	if (row_number(row, "revoked"))
		terminal_printf(RED, " (not trusted)");
	if (row_number(row, "pinned"))
		terminal_printf(GREEN, " (pinned)");
	putchar('\n');
}

/* Returns whether there is room for more. */
static bool print_row(struct listing *listing, struct span row)
{
	if (listing->json) {
		cli_print_json_element(row, listing->printed);
	} else if (listing->quiet) {
		cli_print_word(stdout, row_text(row, "id"));
		putchar('\n');
	} else {
		print_line(row, listing->printed == 0);
	}
	return ++listing->printed != listing->limit;
}

static bool take_row(void *context, struct span row)
{
	struct listing *listing = context;

	if (!is_wanted(listing, row))
		return true;
	if (listing->order == orders && !listing->reverse)
		return print_row(listing, row);

	row.data = (const uint8_t *)arena_copy(&listing->arena, row);
	if (!row.data)
		return false;
	struct held_row held = { row, row_text(row, listing->order->cell),
				 row_number(row, listing->order->cell) };
	if (listing->order->greatest_first)
		held.number = ~held.number;
	buf_append(&listing->held, &held, sizeof(held));
	return !listing->held.failed;
}

/* Among equals, the oldest first. */
static int compare_rows(const void *left, const void *right)
{
	const struct held_row *a = left, *b = right;
	int by_text = strverscmp(a->text, b->text);

	if (by_text)
		return by_text;
	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	return row_number(a->row, "number") < row_number(b->row, "number") ? -1 : 1;
}

static int list(struct listing *listing)
{
	if ((listing->file ? file_visit(listing->file, take_row, listing)
			   : entries_visit("ls", take_row, listing)) != CLI_DONE)
		return CLI_FAILED;
	if (listing->held.failed || listing->arena.failed)
		return cli_fail("out of memory");

	struct held_row *held = (struct held_row *)listing->held.data;
	size_t count = listing->held.len / sizeof(*held);
	if (count)
		qsort(held, count, sizeof(*held), compare_rows);
	for (size_t i = 0; i < count; i++)
		if (!print_row(listing, held[listing->reverse ? count - 1 - i : i].row))
			break;
	if (listing->json)
		cli_print_json_end(listing->printed);
	return CLI_DONE;
}

static int take_order(void *order, const char *value)
{
	const char *names[COUNT_OF(orders)];

	(void)value;
	for (size_t i = 0; i < COUNT_OF(orders); i++)
		names[i] = orders[i].name;
	int index = cli_take_choice("--sort", names, COUNT_OF(names));
	if (index < 0)
		return CLI_USAGE;
	*(const struct order **)order = &orders[index];
	return CLI_DONE;
}

/* An adapter's kinds are its name, alone or with a dash and a word after it. */
static int take_kind(void *target, const char *value)
{
	const char *kinds[REQUEST_KIND_END + ADAPTERS_MAX];
	size_t count = 0;

	*(const char **)target = value;
	process_load_adapters();
	if (adapter_named(value) || strcmp(value, MANIFEST_LABEL) == 0)
		return CLI_DONE;
	for (enum request_kind kind = 1; kind < REQUEST_KIND_END; kind++)
		if (*request_types[kind].label)
			kinds[count++] = request_types[kind].label;
	for (size_t i = 0; adapter_at(i); i++)
		kinds[count++] = adapter_at(i)->name;
	return cli_take_choice("--kind", kinds, count) < 0 ? CLI_USAGE : CLI_DONE;
}

static int take_size(void *size, const char *value)
{
	if (parse_size(value, size))
		return CLI_DONE;
	return cli_usage_error("--min-size takes a size such as 100k or 2m, not \"%s\"", value);
}

static int run_ls(int argc, char **argv)
{
	struct listing listing = { .order = orders };
	const struct cli_flag flags[] = {
		{ "sort", CLI_CALL, .target = &listing.order, take_order },
		{ "reverse", CLI_SWITCH, .target = &listing.reverse, .letter = 'r' },
		{ "limit", CLI_COUNT, .target = &listing.limit, .letter = 'n' },
		{ "name", CLI_TEXT, .target = &listing.pattern },
		{ "arch", CLI_CALL, .target = &listing.choice, replay_choose_archs },
		{ "kind", CLI_CALL, .target = &listing.kind, take_kind },
		{ "max-age", CLI_DURATION, .target = &listing.max_age_ms },
		{ "min-size", CLI_CALL, .target = &listing.min_size, take_size },
		ORIGIN_FILTER_FLAGS(&listing.origin),
		{ "pinned", CLI_SWITCH, .target = &listing.pinned },
		{ "failed", CLI_SWITCH, .target = &listing.failed },
		{ "json", CLI_SWITCH, .target = &listing.json },
		{ "quiet", CLI_SWITCH, .target = &listing.quiet, .letter = 'q' },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	if (listing.json && listing.quiet)
		return cli_usage_error("--json and --quiet do not go together");
	if (optind < argc && access(argv[optind], F_OK) == 0)
		listing.file = argv[optind++];
	if (optind < argc)
		return cli_usage_error("%s is not a record or a bundle; --name chooses by name",
				       argv[optind]);
	int status = list(&listing);
	buf_deinit(&listing.held);
	arena_deinit(&listing.arena);
	return status;
}

const struct cli_command cli_ls = {
	.name = "ls",
	.usage = "[OPTION...] [RECORD | BUNDLE]",
	.summary = "List the entries in the store, a record or a bundle",
	.help = "On a system daemon, a user sees the entries that they have compiled or hit. "
		"Other\n"
		"commands take an ID, or any start of one that is unique. Filters add up.\n\n"
		"  --sort KEY        created (the default), used, size, time, hits, name or arch.\n"
		"                    The oldest, latest used, largest, slowest to compile and\n"
		"                    most hit come first\n"
		"  -r, --reverse     the other way round\n"
		"  -n, --limit N     only the first N\n"
		"  --name PATTERN    only kernels or files that fit, as in 'reduce*'\n"
		"  --arch A[,A...]   only for these GPUs: sm_90 takes in sm_90a and compute_90\n"
		"  --kind KIND       compile, link, link-step, ir-compile, ir-verify, nvcc, "
		"ptxas,\n"
		"                    hostcc, tileiras, or a framework's, such as triton-file\n"
		"  --max-age TIME    only what was built or used this recently: 90m, 12h, 7d\n"
		"  --min-size SIZE   only what takes this much of the store: 100k, 2m\n"
		"  --origin ORIGIN   compiled, remote, bundle or unknown\n"
		"  --signer KEY      only what this key signed: its .pub file, or its first "
		"digits\n"
		"  --pinned          only what is pinned\n"
		"  --failed          only compile errors\n"
		"  --json            a JSON array, with whole ids and times in seconds since 1970\n"
		"  -q, --quiet       whole ids alone\n"
		"\nExample: cubinctl ls --sort hits -n 10 -q | xargs cubinctl pin\n",
	.run = run_ls,
};
