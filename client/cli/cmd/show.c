/* cubinctl show: describes one entry, or writes out a part of it. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/show_json.h"
#include "client/cli/util/entries.h"
#include "client/cli/util/terminal.h"
#include "compiler/demangle.h"
#include "client/gpu/image.h"
#include "proto/util/units.h"
#include "client/cli/util/atomic_file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define LABEL_WIDTH 18
/* Of a trace and of a list of in-memory headers, without --trace. */
#define LISTED_MAX 12

static void print_label(const char *label)
{
	terminal_printf(BOLD, "%-*s", LABEL_WIDTH, label);
}

static void print_field(const char *label, const char *text)
{
	print_label(label);
	cli_print_word(stdout, text);
	putchar('\n');
}

static void print_heading(const char *heading)
{
	putchar('\n');
	terminal_printf(BOLD, "%s", heading);
	putchar('\n');
}

static void print_parts(struct whole_entry *entry)
{
	const char *before = "";

	print_label("outputs");
	for (int part = 0; part < PART_COUNT; part++) {
		size_t len = entry_part(entry, part).len;
		if (!len)
			continue;
		printf("%s%s %s", before, entry_part_name(part), format_size(len).text);
		before = ", ";
	}
	puts(*before ? "" : "none");
}

static void print_files(struct whole_entry *entry)
{
	struct reader files = reader_of(entry->result.encoded);
	const char *label = "outputs";

	for (struct result_file file; result_next_file(&files, &file); label = "") {
		print_label(label);
		cli_print_word(stdout, entry_spell(entry, file.name));
		printf(", %s\n", file.flags & RESULT_FILE_REMOVED
					 ? "removed"
					 : format_size(file.data.len).text);
	}
	if (*label)
		print_field(label, "none");
}

static void print_summary(struct whole_entry *entry)
{
	struct span row = entry->row;

	print_field("id", row_text(row, "id"));
	print_field("key", row_text(row, "key"));
	print_label("name");
	entry_print_name(row);
	putchar('\n');
	if (strcmp(row_text(row, "program"), row_text(row, "name")) != 0)
		print_field("program", row_text(row, "program"));
	print_field("kind", row_text(row, "kind"));
	print_field("arch", row_text(row, "arch"));
	print_label("created");
	entry_print_time(row_number(row, "created"));
	printf(", in %s", cli_duration(entry->result.micros).text);
	if (entry->result.status)
		terminal_printf(RED, ", with error %d", entry->result.status);
	putchar('\n');
	print_label("used");
	entry_print_time(row_number(row, "used"));
	printf(", %" PRIu64 " %s\n", row_number(row, "hits"),
	       row_number(row, "hits") == 1 ? "hit" : "hits");
	print_label("size");
	printf("%s%s\n", format_size(row_number(row, "bytes")).text,
	       row_number(row, "pinned") ? ", pinned" : "");
	print_field("origin", *row_text(row, "origin") ? row_text(row, "origin") : "unknown");
	if (*row_text(row, "signer"))
		print_field("signer", row_text(row, "signer"));
	if (row_number(row, "revoked"))
		print_field("served to", "nobody, as no trusted key has signed it");
	if (row_number(row, "container")) {
		print_field("served to", "the container that made it alone");
	} else if (row_number(row, "private")) {
		print_label("served to");
		printf("uid %" PRIu64 " alone\n", row_number(row, "owner"));
	}
	if (entry->client_made)
		print_files(entry);
	else
		print_parts(entry);
}

static void print_expressions(struct whole_entry *entry)
{
	const struct request *request = &entry->outline;
	const char **lowered = entry_lowered_names(entry);

	for (size_t i = 0; lowered && i < request->name_count; i++) {
		print_label(i ? "" : "name expressions");
		cli_print_word(stdout, request->names[i]);
		fputs(lowered[i] ? " is " : "", stdout);
		cli_print_word(stdout, lowered[i] ? lowered[i] : "");
		putchar('\n');
	}
}

/* An outline has a digest in hex in place of each text. */
static void print_contents(struct whole_entry *entry, const char *label, const char *digest,
			   const char *name)
{
	print_label(label);
	entry_print_id(digest, SHORT_ID + 2);
	cli_print_word(stdout, entry_spell(entry, name ? name : "(no name)"));
	putchar('\n');
}

static void print_request(struct whole_entry *entry, bool whole)
{
	const struct request *request = &entry->outline;
	const char *items = request_type(request)->has_source ? "in-memory headers" : "inputs";

	print_heading("Request");
	print_field("compiler", row_text(entry->row, "compiler"));
	if (entry->library)
		print_field("", entry->library);
	if (!request->kind) {
		print_field("options", entry_spell(entry, row_text(entry->row, "options")));
		return;
	}
	if (entry_directory(entry))
		print_field("directory", entry_directory(entry));
	if (request->source)
		print_contents(entry, "source", request->source, request->name);
	for (size_t i = 0; i < request->item_count && (whole || i < LISTED_MAX); i++)
		print_contents(entry, i ? "" : items, (const char *)request->items[i].data.data,
			       request->items[i].name);
	if (!whole && request->item_count > LISTED_MAX)
		printf("%*sand %zu more; --trace lists them\n", LABEL_WIDTH, "",
		       request->item_count - LISTED_MAX);
	for (size_t i = 0; i < request->option_count; i++)
		print_field(i ? "" : "options", entry_spell(entry, request->options[i]));
	const char **variables = entry_variable_names(entry);
	for (size_t i = 0; variables && i < request->variable_count; i++)
		print_field(i ? "" : "variables", variables[i]);
	print_expressions(entry);
}

static void print_symbol(const char *symbol)
{
	char readable[DEMANGLED_MAX];

	demangle(readable, symbol);
	cli_print_word(stdout, readable);
	if (strncmp(readable, symbol, DEMANGLED_MAX - 1) != 0) {
		fputs("  ", stdout);
		cli_print_word(stdout, symbol);
	}
	putchar('\n');
}

static void print_cubin_kernels(const struct whole_entry *entry)
{
	SCOPED(buf) found = { 0 };

	entry_kernels(entry, &found);
	const struct kernel_usage *kernels = (const struct kernel_usage *)found.data;
	for (size_t i = 0; i < found.len / sizeof(*kernels); i++) {
		if (i == 0) {
			print_heading("Kernels");
			puts("REGISTERS   SHARED    STACK  NAME");
		}
		printf("%9" PRIu32 " %8" PRIu64 " %8" PRIu32 "  ", kernels[i].registers,
		       kernels[i].shared_bytes, kernels[i].stack_bytes);
		print_symbol(kernels[i].symbol);
	}
}

static void print_ptx_kernels(struct span ptx)
{
	SCOPED(image) image = { 0 };
	const char *symbol;

	image_read_ptx(&image, ptx);
	for (size_t i = 0; (symbol = names_symbol(&image.kernels, i)); i++) {
		if (i == 0)
			print_heading("Kernels (PTX has no registers assigned yet)");
		print_symbol(symbol);
	}
}

static void print_log(struct whole_entry *entry, enum result_part part, const char *heading)
{
	struct span log = entry_part(entry, (int)part);

	if (!log.len)
		return;
	print_heading(heading);
	cli_print_lines(stdout, (const char *)log.data);
	if (log.data[log.len - 1] != '\n')
		putchar('\n');
}

static void print_trace(struct whole_entry *entry, bool whole)
{
	char digest[SHORT_ID + 1];
	size_t read = 0;

	whole |= entry->trace.count <= LISTED_MAX;
	if (entry->trace.count)
		print_heading("Trace (it holds for a client that has these files)");
	for (size_t i = 0; i < entry->trace.count; i++) {
		const struct trace_step *step = &entry->trace.steps[i];
		read += step->digest != NULL;
		if (!whole && (!step->digest || read > LISTED_MAX))
			continue;
		if (step->digest)
			hex_encode(digest, step->digest, SHORT_ID / 2);
		entry_print_padded(step->digest ? digest : entry_step_state(step), SHORT_ID + 2);
		cli_print_word(stdout, entry_spell(entry, step->path));
		putchar('\n');
	}
	if (!whole)
		printf("In all, %zu read and %zu looked for; --trace lists them.\n", read,
		       entry->trace.count - read);
}

static void describe(struct whole_entry *entry, bool whole)
{
	print_summary(entry);
	print_request(entry, whole);
	if (entry->result.parts[PART_CUBIN].len)
		print_cubin_kernels(entry);
	else
		print_ptx_kernels(entry_part(entry, PART_PTX));
	print_log(entry, PART_LOG, "Log");
	print_log(entry, PART_INFO_LOG, "Linker's notes");
	print_trace(entry, whole);
}

static int extract(struct whole_entry *entry, int part, const char *path)
{
	struct span bytes = entry_part(entry, part);

	if (part == PART_SOURCE && !bytes.data &&
	    request_types[request_kind_labelled(row_text(entry->row, "kind"))].has_source)
		return cli_fail("its source is not kept: it is too large, or the entry was built "
				"elsewhere");
	if (!bytes.len && part > PART_INFO_LOG)
		return cli_fail("the entry has no %s",
				part == PART_SOURCE ? "source" : entry_part_name(part));
	if (strcmp(path, "-") != 0 || !isatty(STDOUT_FILENO))
		return cli_write_file(path, bytes);
	if (!entry_part_is_text(part))
		return cli_usage_error("%s is not for a terminal; give -o", entry_part_name(part));
	cli_print_lines(stdout, (const char *)bytes.data);
	return CLI_DONE;
}

static int take_part(void *part, const char *value)
{
	const char *parts[] = { [PART_SOURCE] = "source" };

	(void)value;
	for (enum result_part each = 0; each < PART_COUNT; each++)
		parts[each] = entry_part_name(each);
	*(int *)part = cli_take_choice("--extract", parts, COUNT_OF(parts));
	return *(int *)part < 0 ? CLI_USAGE : CLI_DONE;
}

static int run_show(int argc, char **argv)
{
	const char *output = NULL;
	SCOPED(whole_entry) entry = { 0 };
	struct why why;
	bool whole = false, json = false;
	int part = -1;
	const struct cli_flag flags[] = {
		{ "extract", CLI_CALL, .target = &part, take_part },
		{ "output", CLI_TEXT, .target = &output, .letter = 'o' },
		{ "trace", CLI_SWITCH, .target = &whole },
		{ "json", CLI_SWITCH, .target = &json },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	if (argc - optind != 1)
		return cli_usage_error("name one entry, by an ID from `cubinctl ls`");
	if (output && part < 0)
		return cli_usage_error("-o goes with --extract");
	if (part >= 0 && (whole || json))
		return cli_usage_error("--extract goes with neither --trace nor --json");

	if (entry_fetch(&entry, argv[optind], &why))
		return cli_fail("%s", why.text);
	if (part >= 0)
		return extract(&entry, part, output ? output : "-");
	if (json)
		show_json(&entry);
	else
		describe(&entry, whole);
	return CLI_DONE;
}

const struct cli_command cli_show = {
	.name = "show",
	.usage = "ID [--trace] [--json] [--extract PART [-o OUT]]",
	.summary = "Show an entry's request, kernels, log and files, or extract an output",
	.help = "Paths are as the client that compiled it gave them. Where that was another user "
		"or\n"
		"machine, <root N> stands for the source's directory or an include directory.\n\n"
		"  --trace            list every path that the compile looked at, and every input\n"
		"  --json             a JSON object, with the whole trace\n"
		"  --extract PART     cubin, ptx, ltoir, optixir, tileir, log, info-log or source\n"
		"  -o, --output OUT   where to write it; the default is standard output\n",
	.run = run_show,
};
