/* The cuts of any source: hoisting moves whole lines, and neither adds nor loses any. */
#include "daemon/pch/cuts.h"
#include "daemon/pch/typedefs.h"
#include "proto/util/arena.h"
#include "tests/fuzz/fuzz.h"

static void check_hoisting(struct span lead, struct span source)
{
	struct buf moved = { 0 }, names = { 0 }, probe = { 0 };

	typedefs_put_rest(lead, &moved);
	assert(moved.len < lead.len && moved.data[moved.len - 1] == '\n');
	typedefs_put_lines(lead, &moved);
	assert(moved.len == lead.len && moved.data[moved.len - 1] == '\n');
	typedefs_put_names(lead, &names);
	assert(typedefs_among(lead, buf_span(&names)));
	assert(!typedefs_among(lead, span_of(NULL, 0)));
	typedefs_put_probe(lead, &probe);
	assert(typedefs_tested_by(lead, span_of_text(buf_text(&probe))));
	typedefs_tested_by(lead, source);
	buf_deinit(&moved);
	buf_deinit(&names);
	buf_deinit(&probe);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	struct request request = { .kind = REQUEST_COMPILE,
				   .compiler = "",
				   .cwd = "/",
				   .source = arena_copy(&arena, span_of(data, size)) };
	struct cuts cuts;

	cuts_find(&cuts, &request, true);
	for (const struct cut *cut = cuts.at; cut < cuts.at + cuts.count; cut++) {
		assert(cut->lead.len <= size && cut->lead.data[cut->lead.len - 1] == '\n');
		if (cut->hoists)
			check_hoisting(cut->lead, span_of(request.source, size));
	}
	arena_deinit(&arena);
	return 0;
}
