#include "daemon/prefix/plan.h"

#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"
#include "proto/message.h"
#include "proto/worker.h"

#include <errno.h>
#include <string.h>

static void put_source(const struct plan *plan, size_t from, size_t to, struct buf *out)
{
	buf_append(out, plan->request->source + from, to - from);
}

static bool is_guarded(const struct plan *plan, const struct typedef_group *group, struct place at)
{
	return plan->moves.typedef_names[0] && at.offset > group->start.offset &&
	       at.offset <= group->includes_end;
}

/* Lines that typedefs have been moved over count from 1, however many typedefs there were. */
static size_t line_of(const struct plan *plan, const struct typedef_group *group, struct place at)
{
	return is_guarded(plan, group, at) ? at.line - group->end.line + 1 : at.line;
}

/* What follows a pause: the end of its #if, what was moved to here, and the line's number. */
static void put_resumption(const struct plan *plan, const struct cuts *cuts, size_t stage,
			   struct buf *out)
{
	const struct typedef_group *group = &cuts->typedefs;
	struct place at = cuts->at[stage - 1];
	size_t line = line_of(plan, group, at);

	buf_append_text(out, "#endif\n");
	if (is_guarded(plan, group, at) && at.offset == group->includes_end) {
		moves_put_typedef_check(&plan->moves, out);
		put_source(plan, group->start.offset, group->end.offset, out);
		line = at.line;
	}
	if (stage == cuts->count)
		moves_put_macros(&plan->moves, out);
	buf_printf(out, "#line %zu\n", line);
}

static void add_stage(struct plan *plan, const struct cuts *cuts)
{
	const struct typedef_group *group = &cuts->typedefs;
	size_t index = plan->count++, from = index ? cuts->at[index - 1].offset : 0;
	struct stage *stage = &plan->stages[index];
	SCOPED(buf) text = { 0 };

	if (index)
		put_resumption(plan, cuts, index, &text);
	if (index == cuts->count) {
		buf_append_text(&text, plan->request->source + from);
		stage->text = must(arena_text(&plan->arena, buf_text(&text)));
		return;
	}

	struct place cut = cuts->at[index];
	stage->guards_typedefs = is_guarded(plan, group, cut);
	if (stage->guards_typedefs && from <= group->start.offset) {
		put_source(plan, from, group->start.offset, &text);
		moves_put_typedef_guard(&plan->moves, group->start.line, &text);
		buf_append_text(&text, "#line 1\n");
		from = group->end.offset;
	}
	put_source(plan, from, cut.offset, &text);
	bool unended = cut.offset && plan->request->source[cut.offset - 1] != '\n';
	buf_printf(&text, "%s#if __LINE__ == %zu\n#include \"" PAUSE_PATH "%zu\"\n",
		   unended ? "\n" : "", line_of(plan, group, cut) + unended, index);
	stage->text = must(arena_text(&plan->arena, buf_text(&text)));
}

static void name_stages(struct plan *plan, const struct cuts *cuts)
{
	struct request without_headers = plan->lead;
	SCOPED(buf) encoded = { 0 };
	uint8_t first[DIGEST_SIZE];

	without_headers.item_count = 0;
	request_encode(&without_headers, &encoded);
	must(buf_text(&encoded));
	digest_of(first, span_of(cuts->context, DIGEST_SIZE), buf_span(&encoded));
	for (size_t i = 0; i < cuts->count; i++)
		digest_of(plan->stages[i].digest,
			  span_of(i ? plan->stages[i - 1].digest : first, DIGEST_SIZE),
			  span_of_text(plan->stages[i].text));
}

void plan_init(struct plan *plan, const struct request *request, const struct cuts *cuts,
	       const struct moves *moves, bool keep_name)
{
	*plan = (struct plan){
		.request = request, .lead = *request, .moves = *moves, .scale = cuts->scale
	};
	plan->lead.source = "";
	plan->lead.name_count = 0;
	moves_set_options(moves, &plan->lead, &plan->arena);
	/* The stand-in is in the same directory, as that is where #include "x" looks first. */
	if (!keep_name)
		plan->lead.name =
			arena_printf(&plan->arena, "%.*s" STAND_IN_NAME,
				     (int)(basename(request->name) - request->name), request->name);
	must_succeed(plan->arena.failed ? -ENOMEM : 0);
	while (plan->count <= cuts->count)
		add_stage(plan, cuts);
	name_stages(plan, cuts);
}

void plan_deinit(struct plan *plan)
{
	arena_deinit(&plan->arena);
	*plan = (struct plan){ 0 };
}

void plan_put_order(const struct plan *plan, size_t stage, const uint8_t key[DIGEST_SIZE],
		    struct buf *out)
{
	size_t frame = field_open(out, stage ? JOB_RESUME : MSG_COMPILE);

	if (stage == 0) {
		size_t opened = field_open(out, TAG_REQUEST);
		request_encode(&plan->lead, out);
		field_close(out, opened);
		field_put_number(out, JOB_TAG_SCALE, plan->scale);
	}
	field_put_text(out, JOB_TAG_TEXT, plan->stages[stage].text);
	if (plan->stages[stage].guards_typedefs)
		field_put_text(out, JOB_TAG_WATCHED, plan->moves.typedef_names);
	if (stage + 1 == plan->count) {
		field_put(out, TAG_DATA, span_of(key, DIGEST_SIZE));
		field_put_text(out, JOB_TAG_PROGRAM, plan->request->name);
		for (size_t i = 0; i < plan->request->name_count; i++)
			field_put_text(out, JOB_TAG_EXPRESSION, plan->request->names[i]);
	}
	field_close(out, frame);
}
