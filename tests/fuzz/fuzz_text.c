/* Text cleaning: whatever passes must hold nothing at which a compiler would silently stop. */
#include "client/util/encoding.h"
#include "tests/fuzz/fuzz.h"

static void check_clean(struct span text)
{
	assert(strlen((const char *)text.data) == text.len);
	assert(!text_starts_with((const char *)text.data, "\xEF\xBB\xBF"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	struct span out;
	struct why why;
	const char *terminated = arena_copy(&arena, span_of(data, size));

	for (int sized = 0; sized <= (size > 0); sized++) {
		const char *text = sized ? (const char *)data : terminated;
		int r = text_clean_source(&out, text, sized ? size : 0, &arena, "text", &why);
		assert(r == 0 || r == -EILSEQ);
		if (r == 0) {
			check_clean(out);
			assert(!memchr(out.data, 0xFF, out.len));
		}
	}
	if (text_clean_ptx(&out, span_of(data, size), &arena, "text", &why) == 0)
		check_clean(out);
	arena_deinit(&arena);
	return 0;
}
