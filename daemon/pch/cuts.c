#include "daemon/pch/cuts.h"

#include "compiler/compiler.h"
#include "daemon/util/digest.h"
#include "daemon/pch/lex.h"
#include "daemon/pch/typedefs.h"
#include "proto/worker.h"
#include "proto/message.h"

#include <string.h>

#define PREFIX_MAX 65536

static bool is_plain_include(const char *word)
{
	if (!text_starts_with(word, "include"))
		return false;
	word = text_skip_spaces(word + strlen("include"));
	return *word == '<' || *word == '"';
}

static void find_places(struct cuts *cuts, const char *source, bool may_hoist)
{
	size_t typedefs = 0;
	bool included = false;
	int depth = 0;

	for (const char *at = source; (at = skip_blanks(at));) {
		if (*at != '#') {
			if (!may_hoist || depth || ++typedefs > TYPEDEFS_MAX)
				return;
			at = typedef_skip(at);
			continue;
		}
		const char *word = text_skip_spaces(at + 1);
		at = skip_directive(at);
		if (!at || at - source > PREFIX_MAX || (typedefs && !is_plain_include(word)))
			return;
		depth += text_starts_with(word, "if") - text_starts_with(word, "endif");
		included |= text_starts_with(word, "include");
		if (depth || !included)
			continue;
		/* Of too many, the last is kept, as the likeliest to be shared. */
		cuts->count += cuts->count < CUTS_MAX;
		cuts->at[cuts->count - 1] =
			(struct cut){ .lead = span_of(source, (size_t)(at - source)),
				      .hoists = typedefs != 0 };
		included = false;
	}
}

static void put_source(const struct cut *cut, enum cut_form form, struct buf *out)
{
	if (!cut->hoists)
		buf_append(out, cut->lead.data, cut->lead.len);
	else if (form == CUT_PROBE)
		typedefs_put_probe(cut->lead, out);
	else
		typedefs_put_rest(cut->lead, out);
	if (form != CUT_WHOLE)
		return;
	if (cut->hoists)
		typedefs_put_lines(cut->lead, out);
	buf_append_text(out, (const char *)cut->lead.data + cut->lead.len);
}

void cut_put_order(const struct cut *cut, const struct request *request, enum cut_form form,
		   struct buf *order)
{
	const char *name = request->name ? request->name : "";
	struct buf stand_in = { 0 }, source = { 0 };
	struct request changed = *request;

	put_source(cut, form, &source);
	changed.source = buf_text(&source);
	if (form != CUT_WHOLE) {
		/* Its directory is where #include "x" looks first. */
		buf_append(&stand_in, name, (size_t)(basename(name) - name));
		buf_append_text(&stand_in, PREFIX_PROGRAM);
		changed.name = buf_text(&stand_in);
		changed.name_count = 0;
	}
	order->failed |= source.failed || stand_in.failed;
	size_t opened = field_open(order, TAG_REQUEST);
	if (!order->failed)
		request_encode(&changed, order);
	field_close(order, opened);
	if (form == CUT_WHOLE && cut->hoists)
		field_put_number(order, JOB_TAG_HOISTED, 1);
	buf_deinit(&source);
	buf_deinit(&stand_in);
}

static void name_cut(struct cut *cut, const uint8_t context[DIGEST_SIZE], struct buf *scratch)
{
	uint8_t digest[DIGEST_SIZE];

	scratch->len = 0;
	put_source(cut, CUT_PREFIX, scratch);
	digest_of(cut->digest, span_of(context, DIGEST_SIZE), buf_span(scratch));
	scratch->len = 0;
	if (cut->hoists)
		typedefs_put_names(cut->lead, scratch);
	digest_of(digest, span_of(cut->digest, DIGEST_SIZE), buf_span(scratch));
	memcpy(&cut->name, digest, sizeof(cut->name));
}

void cuts_find(struct cuts *cuts, const struct request *request, bool may_hoist)
{
	uint8_t context[DIGEST_SIZE];
	struct buf scratch = { 0 };

	cuts->count = 0;
	/* Debugging information and IR keep details of the parse, which a prefix changes. */
	if (request->source && compiler_for(request->kind)->set_pch_heap_size &&
	    !option_find(request, OPTION_DEBUG_INFO, NULL) &&
	    !option_find(request, OPTION_LTO, NULL) && !option_find(request, OPTION_OPTIX, NULL))
		find_places(cuts, request->source, may_hoist);
	while (cuts->count && cuts->at[cuts->count - 1].hoists &&
	       !typedefs_can_move(cuts->at[cuts->count - 1].lead))
		cuts->count--;
	if (cuts->count == 0)
		return;
	cut_put_order(&(struct cut){ .lead = span_of_text("") }, request, CUT_PREFIX, &scratch);
	digest_of(context, buf_span(&scratch), span_of(NULL, 0));
	for (size_t i = 0; i < cuts->count; i++)
		name_cut(&cuts->at[i], context, &scratch);
	if (scratch.failed)
		cuts->count = 0;
	buf_deinit(&scratch);
}
