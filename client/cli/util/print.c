/* Prints users' text so that it cannot steer a terminal or break out of a JSON string. */
#include "client/cli/util/cli.h"

#include "proto/row.h"

#include <inttypes.h>
#include <string.h>

/* The length of the well-formed UTF-8 sequence at `at`, or 0. */
static size_t utf8_length(const uint8_t *at)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };

	if (*at < 0x80)
		return 1;
	size_t len = *at < 0xC0 || *at > 0xF4 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
	uint32_t point = *at & (0x7FU >> len);
	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xC0) != 0x80)
			return 0;
		point = point << 6 | (at[i] & 0x3F);
	}
	return point < least[len] || point > 0x10FFFF || point >> 11 == 0x1B ? 0 : len;
}

static void print_escaped(FILE *to, const char *text, const char *allowed)
{
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		size_t len = utf8_length(at);
		bool control = *at < 0x20 || *at == 0x7F || (*at == 0xC2 && at[1] < 0xA0);
		if (len == 0 || (control && !strchr(allowed, *at))) {
			fprintf(to, "\\x%02x", *at++);
		} else {
			fwrite(at, 1, len, to);
			at += len;
		}
	}
}

void cli_print_lines(FILE *to, const char *text)
{
	print_escaped(to, text, "\t\n");
}

void cli_print_word(FILE *to, const char *text)
{
	print_escaped(to, text, "");
}

void cli_print_json(FILE *to, const char *text)
{
	fputc('"', to);
	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		size_t len = utf8_length(at);
		if (len == 0)
			fputs("\\ufffd", to);
		else if (*at == '"' || *at == '\\')
			fprintf(to, "\\%c", *at); /* Perfetto does not decode the longer form. */
		else if (*at < 0x20 || *at == 0x7F)
			fprintf(to, "\\u%04x", *at);
		else if (*at == 0xC2 && at[1] < 0xA0)
			fprintf(to, "\\u%04x", at[1]);
		else
			fwrite(at, 1, len, to);
		at += len ? len : 1;
	}
	fputc('"', to);
}

void cli_print_json_members(FILE *to, struct span row)
{
	struct reader reader = reader_of(row);
	struct cell cell;

	for (const char *comma = ""; row_next_cell(&reader, &cell); comma = ", ") {
		fputs(comma, to);
		cli_print_json(to, cell.name);
		fputs(": ", to);
		if (cell.text)
			cli_print_json(to, cell.text);
		else
			fprintf(to, "%" PRIu64, cell.number);
	}
}

void cli_print_json_row(FILE *to, struct span row)
{
	fputc('{', to);
	cli_print_json_members(to, row);
	fputc('}', to);
}

void cli_print_json_element(struct span row, size_t index)
{
	fputs(index ? ",\n " : "[", stdout);
	cli_print_json_row(stdout, row);
}

void cli_print_json_end(size_t count)
{
	puts(count ? "]" : "[]");
}

bool cli_is_name(const char *text)
{
	return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

struct duration_text cli_duration(uint64_t micros)
{
	static const struct {
		double micros;
		const char *name;
	} units[] = { { 1, "us" }, { 1e3, "ms" }, { 1e6, "s" }, { 60e6, "min" }, { 3600e6, "h" } };
	struct duration_text out;
	size_t unit = micros ? 0 : 2;

	while (unit + 1 < COUNT_OF(units) && (double)micros >= units[unit + 1].micros)
		unit++;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit && micros,
		 (double)micros / units[unit].micros, units[unit].name);
	return out;
}
