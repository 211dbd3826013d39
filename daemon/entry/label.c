#include "daemon/entry/label.h"

#include "compiler/compiler.h"
#include "compiler/kernel_names.h"
#include "compiler/request_name.h"
#include "daemon/util/digest.h"
#include "proto/row.h"

#include <string.h>

#define NAME_MAX_LEN 200
#define OPTIONS_MAX_LEN 4096
#define CUT_MARK "..."

enum {
	SOURCE,
	OPTIONS,
	ITEMS,
	EXPRESSIONS,
	COMPILER,
	PLACE,
	PARTS
};

/* In the order of enum label_part. */
static const char *const cells[PARTS] = {
	[SOURCE] = "source_digest",	[OPTIONS] = "options_digest",
	[ITEMS] = "items_digest",	[EXPRESSIONS] = "expressions_digest",
	[COMPILER] = "compiler_digest", [PLACE] = "place_digest",
};

static void mix(uint64_t *digest, struct span bytes)
{
	*digest = short_digest_of(span_of(digest, sizeof(*digest)), bytes);
}

void label_put_digests(struct buf *out, const struct request *request)
{
	uint64_t digests[PARTS] = { 0 };

	mix(&digests[SOURCE], span_of_text(request->source));
	for (size_t i = 0; i < request->option_count; i++)
		mix(&digests[OPTIONS], span_of_text(request->options[i]));
	for (size_t i = 0; i < request->variable_count; i++)
		mix(&digests[OPTIONS], span_of_text(request->variables[i]));
	for (size_t i = 0; i < request->item_count; i++) {
		mix(&digests[ITEMS], span_of_text(request->items[i].name));
		mix(&digests[ITEMS], request->items[i].data);
	}
	for (size_t i = 0; i < request->name_count; i++)
		mix(&digests[EXPRESSIONS], span_of_text(request->names[i]));
	mix(&digests[COMPILER], span_of_text(request->compiler));
	mix(&digests[PLACE], span_of_text(request->name));
	mix(&digests[PLACE], span_of_text(request->cwd));
	for (size_t i = 0; i < PARTS; i++)
		row_put_number(out, cells[i], digests[i]);
}

/* It cuts no UTF-8 character in two. */
static void append_cut(struct buf *out, struct span text, size_t limit)
{
	size_t len = text.len < limit ? text.len : limit;

	while (len && len < text.len && (text.data[len] & 0xC0) == 0x80)
		len--;
	buf_append(out, text.data, len);
}

static void put_cut(struct buf *out, const char *cell, struct span text, size_t limit)
{
	SCOPED(buf) copy = { 0 };

	append_cut(&copy, text, limit);
	row_put_text(out, cell, buf_text(&copy));
}

/* Tools that run a compiler as a command name its input themselves, mostly all alike. */
static bool is_named_by_kernels(enum request_kind kind, const char *program)
{
	if (kind == REQUEST_ADAPTER || kind == REQUEST_ADAPTER_FILE)
		return false;
	return request_types[kind].client_made || name_says_nothing(program) ||
	       name_is_common(program);
}

/* Appends nothing where the program's name is to be shown. */
static void append_result_name(struct buf *out, enum request_kind kind, const char *program,
			       const struct result *result)
{
	SCOPED(buf) name = { 0 };

	if (fields_text(result->encoded, RESULT_TAG_NAME))
		buf_append_text(&name, fields_text(result->encoded, RESULT_TAG_NAME));
	else if (is_named_by_kernels(kind, program))
		kernel_names_append(&name, result);
	append_cut(out, buf_span(&name), NAME_MAX_LEN - strlen(CUT_MARK));
	if (name.len > NAME_MAX_LEN - strlen(CUT_MARK))
		buf_append_text(out, CUT_MARK);
}

static void put_names(struct buf *out, const struct request *request, const struct result *result)
{
	const char *program = request->name ? basename(request->name) : "";
	SCOPED(buf) shown = { 0 };

	if (result)
		append_result_name(&shown, request->kind, program, result);
	put_cut(out, "name", request_name_shown(request, buf_span(&shown)), NAME_MAX_LEN);
	row_put_text(out, "shown_name", buf_text(&shown));
}

/* A program may compile for several: "sm_80,sm_90" for -arch=sm_80 -gencode arch=compute_90,... */
static void put_archs(struct buf *out, const struct request *request)
{
	struct option_use use = { 0 };

	if (!request_type(request)->client_made) {
		option_find(request, OPTION_ARCH, &use);
		buf_append(out, use.value, use.value_len);
		return;
	}
	for (size_t cursor = 0; option_next(request, &cursor, &use);) {
		if (use.role != OPTION_ARCH || !use.value)
			continue;
		const char *code = strstr(use.value, "code=");
		const char *arch = code ? code + strlen("code=") : use.value;
		arch += strspn(arch, "[\"");
		buf_printf(out, "%s%.*s", out->len ? "," : "", (int)strcspn(arch, ",]\""), arch);
	}
}

void label_write(struct buf *out, const struct request *request, const struct result *result)
{
	SCOPED(buf) options = { 0 }, archs = { 0 };

	put_archs(&archs, request);
	for (size_t i = 0; i < request->option_count && options.len < OPTIONS_MAX_LEN; i++)
		buf_printf(&options, "%s%s", i ? " " : "", request->options[i]);

	put_cut(out, "kind", request_label(request), NAME_MAX_LEN);
	put_names(out, request, result);
	put_cut(out, "arch", buf_span(&archs), NAME_MAX_LEN);
	put_cut(out, "compiler", span_of_text(request->compiler), OPTIONS_MAX_LEN);
	put_cut(out, "options", buf_span(&options), OPTIONS_MAX_LEN);
}

const char *label_name(struct span label)
{
	const char *shown = row_text(label, "shown_name");

	return *shown ? shown : row_text(label, "name");
}

void label_append_name(struct buf *out, struct span label, struct span result)
{
	const char *program = row_text(label, "name");
	struct result decoded;
	size_t before = out->len;

	/* An earlier release gave a nameless program its first kernel's symbol for a name. */
	if (!*row_text(label, "shown_name") && result_decode(&decoded, result) == 0)
		append_result_name(out, request_kind_labelled(row_text(label, "kind")),
				   text_starts_with(program, "_Z") ? "" : program, &decoded);
	if (out->len == before)
		buf_append_text(out, label_name(label));
}

unsigned label_differences(struct span label, struct span other)
{
	unsigned parts = 0;

	for (size_t i = 0; i < PARTS; i++)
		if (row_number(label, cells[i]) != row_number(other, cells[i]))
			parts |= 1U << i;
	return parts;
}

const struct request_type *label_type(struct span label)
{
	return &request_types[request_kind_labelled(row_text(label, "kind"))];
}

uint64_t label_origin(struct span label)
{
	return row_number(label, cells[label_type(label)->has_source ? SOURCE : ITEMS]);
}

bool label_has_items(struct span label)
{
	return row_number(label, cells[ITEMS]) != 0;
}

bool label_is_named(struct span label)
{
	return !name_says_nothing(row_text(label, "name"));
}
