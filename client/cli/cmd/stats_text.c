/* The daemon's figures, for people. */
#include "client/cli/util/cli.h"
#include "client/cli/cmd/stats.h"
#include "client/cli/util/terminal.h"
#include "proto/util/units.h"

#include <inttypes.h>
#include <string.h>

#define LABEL_WIDTH 18

static void print_label(const char *label)
{
	terminal_printf(BOLD, "%-*s ", LABEL_WIDTH, label);
}

static void print_count(const char *name, int indent, uint64_t count)
{
	char words[64];

	snprintf(words, sizeof(words), "%*s%s", indent, "", name);
	for (char *at = words; (at = strchr(at, '_'));)
		*at = ' ';
	terminal_printf(indent ? PLAIN : BOLD, "%-*s ", LABEL_WIDTH, words);
	printf("%" PRIu64 "\n", count);
}

static void print_reasons(struct span counters, const char *prefix)
{
	struct cell cell;

	for (struct reader cells = reader_of(counters); row_next_cell(&cells, &cell);)
		if (cell.number && cli_is_name(cell.name) && text_starts_with(cell.name, prefix))
			print_count(cell.name + strlen(prefix), 2, cell.number);
}

static void print_state(struct span state)
{
	uint64_t bytes = row_number(state, "bytes"), cap = row_number(state, "max_bytes");

	print_label("directory");
	cli_print_word(stdout, row_text(state, "dir"));
	if (*row_text(state, "dir_note")) {
		fputs(" (", stdout);
		cli_print_word(stdout, row_text(state, "dir_note"));
		fputs(")", stdout);
	}
	putchar('\n');
	print_label("size");
	if (row_number(state, "store_open"))
		printf("%s of %s (%.0f%%)\n", format_size(bytes).text, format_size(cap).text,
		       100.0 * (double)bytes / (double)cap);
	else
		terminal_printf(RED, "unknown: the store cannot be opened\n");
	print_count("entries", 0, row_number(state, "entries"));
	if (row_number(state, "manifests"))
		print_count("manifests", 0, row_number(state, "manifests"));
	if (row_number(state, "nvidia_cache_bytes")) {
		print_label("NVIDIA's cache");
		puts(format_size(row_number(state, "nvidia_cache_bytes")).text);
	}
	print_label("queue");
	printf("%" PRIu64 " running, %" PRIu64 " waiting; room for %" PRIu64 " at once\n",
	       row_number(state, "running"), row_number(state, "queued"),
	       row_number(state, "workers"));
	if (!*row_text(state, "remote"))
		return;
	print_label("remote");
	cli_print_word(stdout, row_text(state, "remote"));
	if (!row_number(state, "remote_up"))
		terminal_printf(RED, " is down");
	printf(", %" PRIu64 " to upload\n", row_number(state, "remote_backlog"));
}

static void print_requests(struct span counters)
{
	uint64_t spared = row_number(counters, "hits") + row_number(counters, "coalesced");
	uint64_t requests = spared + row_number(counters, "misses");

	print_label("hit rate");
	if (requests)
		printf("%.1f%% (%" PRIu64 " of %" PRIu64 ")\n",
		       100.0 * (double)spared / (double)requests, spared, requests);
	else
		puts("no request yet");
	print_label("time saved");
	puts(cli_duration(row_number(counters, "saved_microseconds")).text);
	print_count("hits", 0, row_number(counters, "hits"));
	print_count("misses", 0, row_number(counters, "misses"));
	print_reasons(counters, MISSED_PREFIX);
	print_count("passed through", 0, row_number(counters, "bypassed"));
	print_reasons(counters, BYPASSED_PREFIX);
}

static void print_compilers(struct span counters)
{
	const char *first = stats_outcomes[0];
	uint64_t counts[COUNT_OF(stats_outcomes)];
	bool headed = false;
	struct cell cell;
	char name[64];

	for (struct reader cells = reader_of(counters); row_next_cell(&cells, &cell);) {
		if (!cli_is_name(cell.name) || !text_starts_with(cell.name, first))
			continue;
		const char *compiler = cell.name + strlen(first);
		for (size_t i = 0; i < COUNT_OF(counts); i++) {
			snprintf(name, sizeof(name), "%s%s", stats_outcomes[i], compiler);
			counts[i] = row_number(counters, name);
		}
		if (!counts[0] && !counts[1] && !counts[2])
			continue;
		if (!headed)
			terminal_printf(BOLD, "by compiler\n");
		headed = true;
		printf("  %-*s %" PRIu64 " hit, %" PRIu64 " missed, %" PRIu64 " coalesced\n",
		       LABEL_WIDTH - 2, compiler, counts[0], counts[1], counts[2]);
	}
}

/* Whatever else has been counted, also by a daemon that knows more than we do. */
static void print_other_counters(struct span counters)
{
	static const char *const shown[] = { "hits", "misses", "saved_microseconds", "bypassed" };
	struct cell cell;

	for (struct reader cells = reader_of(counters); row_next_cell(&cells, &cell);) {
		bool wanted =
			cell.number && cli_is_name(cell.name) && !stats_is_breakdown(cell.name);
		for (size_t i = 0; i < COUNT_OF(shown); i++)
			wanted &= strcmp(cell.name, shown[i]) != 0;
		if (wanted)
			print_count(cell.name, 0, cell.number);
	}
}

static void print_latency(const struct histogram *latency)
{
	char label[LABEL_WIDTH + 1];

	if (!latency->count)
		return;
	snprintf(label, sizeof(label), "%s latency", latency->of);
	print_label(label);
	for (size_t i = 0; i < COUNT_OF(stats_percentiles); i++)
		printf("%sp%u %s", i ? ", " : "", stats_percentiles[i],
		       cli_duration(histogram_percentile(latency, stats_percentiles[i])).text);
	putchar('\n');
}

void stats_print_text(const struct stats *stats)
{
	print_state(stats->state);
	print_requests(stats->counters);
	print_compilers(stats->counters);
	print_other_counters(stats->counters);
	for (size_t i = 0; i < COUNT_OF(stats->latencies); i++)
		print_latency(&stats->latencies[i]);
}
