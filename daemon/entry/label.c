#include "daemon/entry/label.h"

#include "compiler/compiler.h"
#include "compiler/request_name.h"
#include "daemon/util/digest.h"
#include "proto/row.h"

#include <string.h>

#define NAME_MAX_LEN 200
#define OPTIONS_MAX_LEN 4096
/* A cubin's section names are at its start. */
#define SECTION_NAMES_LEN 65536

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

/* Empty if there is none. */
static struct span first_kernel(const struct result *result)
{
	struct result_file file = { .data = result->parts[PART_CUBIN] };
	struct reader files = reader_of(result->encoded);
	result_next_file(&files, &file);
	struct span cubin = file.data;
	const char *name = strstr((const char *)result->parts[PART_PTX].data, ".entry ");

	if (name) {
		name += strlen(".entry ");
		return span_of(name, strcspn(name, "( \n"));
	}
	name = memmem(cubin.data, cubin.len < SECTION_NAMES_LEN ? cubin.len : SECTION_NAMES_LEN,
		      "\0.text.", sizeof(".text."));
	if (!name)
		return span_of("", 0);
	name += sizeof(".text.");
	return span_of(name, strnlen(name, cubin.len - (size_t)(name - (const char *)cubin.data)));
}

static struct span name_of(const struct request *request, const struct result *result)
{
	bool wanted = result && (!request->name || name_says_nothing(basename(request->name)));

	return request_name_shown(request, wanted ? first_kernel(result) : span_of("", 0));
}

static void put_cut(struct buf *out, const char *cell, struct span text, size_t limit)
{
	SCOPED(buf) copy = { 0 };

	buf_append(&copy, text.data, text.len < limit ? text.len : limit);
	row_put_text(out, cell, buf_text(&copy));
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
	put_cut(out, "name", name_of(request, result), NAME_MAX_LEN);
	put_cut(out, "arch", buf_span(&archs), NAME_MAX_LEN);
	put_cut(out, "compiler", span_of_text(request->compiler), OPTIONS_MAX_LEN);
	put_cut(out, "options", buf_span(&options), OPTIONS_MAX_LEN);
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
