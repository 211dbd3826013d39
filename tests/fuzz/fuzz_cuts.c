/* The cuts and the plan of any source: every cut ends a line, and no text is lost. */
#include "daemon/prefix/hints.h"
#include "daemon/prefix/plan.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void check_plan(const struct request *request, const struct cuts *cuts)
{
	const char *rest = request->source + cuts->at[cuts->count - 1].offset;
	struct hint hint = { 0 };
	struct moves moves;
	struct plan plan;
	size_t total = 0;

	hint_note_miss(&hint, request, cuts, &moves);
	plan_init(&plan, request, cuts, &moves, cuts->needs_name);
	assert(plan.count == cuts->count + 1);
	for (size_t i = 0; i < plan.count; i++)
		total += strlen(plan.stages[i].text);
	assert(total > strlen(request->source));
	assert(strcmp(strchr(plan.stages[cuts->count].text, 0) - strlen(rest), rest) == 0);
	plan_deinit(&plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	struct request request = { .kind = REQUEST_COMPILE,
				   .compiler = "",
				   .cwd = "/",
				   .name = "k.cu",
				   .source = arena_copy(&arena, span_of(data, size)) };
	struct cuts cuts;

	cuts_find(&cuts, &request);
	for (const struct place *cut = cuts.at; cut < cuts.at + cuts.count; cut++) {
		assert(cut->offset <= size && (cut == cuts.at || cut[-1].offset < cut->offset));
		assert(!request.source[cut->offset] || request.source[cut->offset - 1] == '\n');
	}
	if (cuts.count)
		check_plan(&request, &cuts);
	arena_deinit(&arena);
	return 0;
}
