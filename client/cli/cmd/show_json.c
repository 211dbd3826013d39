#include "client/cli/cmd/show_json.h"

#include "client/gpu/image.h"

#include <string.h>

static void print_text(const char *name, const char *text)
{
	printf(",\n \"%s\": ", name);
	if (text)
		cli_print_json(stdout, text);
	else
		fputs("null", stdout);
}

static void print_texts(struct whole_entry *entry, const char *name, const char *const *texts,
			size_t count)
{
	printf(",\n \"%s\": [", name);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? ", " : "", stdout);
		cli_print_json(stdout, entry_spell(entry, texts[i]));
	}
	putchar(']');
}

/* Frees the row. */
static void print_element(struct buf *row, size_t index)
{
	fputs(index ? ",\n  " : "\n  ", stdout);
	cli_print_json_row(stdout, buf_span(row));
	buf_deinit(row);
}

static void print_output(const char *name, size_t bytes, size_t index)
{
	struct buf row = { 0 };

	row_put_text(&row, "name", name);
	row_put_number(&row, "bytes", bytes);
	print_element(&row, index);
}

static void list_outputs(struct whole_entry *entry)
{
	struct reader files = reader_of(entry->result.encoded);
	size_t count = 0;

	for (struct result_file file; result_next_file(&files, &file);)
		print_output(entry_spell(entry, file.name), file.data.len, count++);
	for (int part = PART_CUBIN; !entry->client_made && part < PART_COUNT; part++)
		if (entry_part(entry, part).len)
			print_output(entry_part_name(part), entry_part(entry, part).len, count++);
}

static void list_inputs(struct whole_entry *entry)
{
	struct buf row = { 0 };

	for (size_t i = 0; i < entry->outline.item_count; i++) {
		const struct request_item *item = &entry->outline.items[i];
		row_put_text(&row, "name", entry_spell(entry, item->name ? item->name : ""));
		row_put_text(&row, "digest", (const char *)item->data.data);
		print_element(&row, i);
	}
}

static void list_expressions(struct whole_entry *entry)
{
	const char **lowered = entry_lowered_names(entry);
	struct buf row = { 0 };

	for (size_t i = 0; lowered && i < entry->outline.name_count; i++) {
		row_put_text(&row, "expression", entry->outline.names[i]);
		row_put_text(&row, "lowered", lowered[i]);
		print_element(&row, i);
	}
}

static void list_kernels(struct whole_entry *entry)
{
	SCOPED(buf) found = { 0 }, row = { 0 };

	entry_kernels(entry, &found);
	const struct kernel_usage *kernels = (const struct kernel_usage *)found.data;
	for (size_t i = 0; i < found.len / sizeof(*kernels); i++) {
		row_put_text(&row, "name", kernels[i].symbol);
		row_put_number(&row, "registers", kernels[i].registers);
		row_put_number(&row, "shared_bytes", kernels[i].shared_bytes);
		row_put_number(&row, "stack_bytes", kernels[i].stack_bytes);
		print_element(&row, i);
	}
}

static void list_trace(struct whole_entry *entry)
{
	char digest[2 * DIGEST_SIZE + 1];
	struct buf row = { 0 };

	for (size_t i = 0; i < entry->trace.count; i++) {
		const struct trace_step *step = &entry->trace.steps[i];
		row_put_text(&row, "path", entry_spell(entry, step->path));
		row_put_text(&row, "state", entry_step_state(step));
		if (step->digest) {
			hex_encode(digest, step->digest, DIGEST_SIZE);
			row_put_text(&row, "digest", digest);
		}
		print_element(&row, i);
	}
}

void show_json(struct whole_entry *entry)
{
	static const struct {
		const char *name;
		void (*list)(struct whole_entry *entry);
	} arrays[] = { { "inputs", list_inputs },
		       { "name_expressions", list_expressions },
		       { "outputs", list_outputs },
		       { "kernels", list_kernels },
		       { "trace", list_trace } };
	const struct request *request = &entry->outline;

	putchar('{');
	cli_print_json_members(stdout, entry->row);
	printf(",\n \"status\": %d", entry->result.status);
	print_text("library", entry->library);
	print_text("directory", entry_directory(entry));
	print_text("source_sha256", request->source);
	print_texts(entry, "arguments", request->options, request->option_count);
	const char **variables = entry_variable_names(entry);
	print_texts(entry, "variables", variables, variables ? request->variable_count : 0);
	print_text("log", (const char *)entry_part(entry, PART_LOG).data);
	print_text("info_log", (const char *)entry_part(entry, PART_INFO_LOG).data);
	for (size_t i = 0; i < COUNT_OF(arrays); i++) {
		printf(",\n \"%s\": [", arrays[i].name);
		arrays[i].list(entry);
		putchar(']');
	}
	puts("}");
}
