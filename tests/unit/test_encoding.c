/* Text as people save it. */
#include "client/util/encoding.h"
#include "tests/unit/unit.h"

#include <iconv.h>

#define SAMPLE "int a; // \xC3\xA9 \xE4\xB8\xAD \xF0\x9F\x98\x80\n"

static struct arena arena;
static struct why why;

static int clean(struct span *out, struct span text)
{
	arena_deinit(&arena);
	uint8_t *exact = exact_copy(text.data, text.len);
	int r = text_clean_source(out, (const char *)exact, text.len, &arena, "k.cu", &why);

	if (r == 0)
		*out = span_of(arena_copy(&arena, span_of(out->data, out->len + 1)), out->len);
	free(exact);
	return r;
}

static void assert_cleaned(struct span text, struct span expected)
{
	struct span out;

	if (clean(&out, text) != 0)
		fail_msg("%s", why.text);
	assert_span_equal(out, expected);
	assert_int_equal(out.data[out.len], 0);
}

static void assert_refused(struct span text, const char *cause)
{
	struct span out;

	assert_int_equal(clean(&out, text), -EILSEQ);
	assert_contains(why.text, "k.cu");
	assert_contains(why.text, cause);
}

/* glibc's converter is the oracle. The result is valid until the next call. */
static struct span convert(const char *to, const char *from, struct span text)
{
	static char converted[2][4096];
	static int turn;
	char *in = (char *)text.data, *start = converted[turn ^= 1], *out = start;
	size_t room = sizeof(converted[0]);
	iconv_t converter = iconv_open(to, from);

	assert_int_equal(iconv(converter, &in, &text.len, &out, &room), 0);
	iconv_close(converter);
	return span_of(start, (size_t)(out - start));
}

static void what_the_compiler_reads_well_is_left_alone(void **state)
{
	const struct span texts[] = { BYTES(SAMPLE), BYTES("a\r\nb\r\n"), BYTES("a"),
				      BYTES("// caf\xE9\n"), BYTES("a\rb\n") };
	struct span out;

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		const char *text = (const char *)texts[i].data;
		assert_cleaned(texts[i], texts[i]);
		assert_int_equal(text_clean_source(&out, text, 0, &arena, "k.cu", &why), 0);
		assert_ptr_equal(out.data, text);
	}
}

static void marks_lone_crs_and_counted_nuls_go(void **state)
{
	assert_cleaned(BYTES("\xEF\xBB\xBF" SAMPLE), BYTES(SAMPLE));
	assert_cleaned(BYTES("\xEF\xBB\xBF\xEF\xBB\xBFx"), BYTES("x"));
	assert_cleaned(BYTES("\xEF\xBB\xBF"), BYTES(""));
	assert_cleaned(BYTES("// x\rint y;\r"), BYTES("// x\nint y;\n"));
	assert_cleaned(BYTES("int y;\0\0"), BYTES("int y;"));
}

static void utf16_is_read_in_either_order_with_or_without_a_mark(void **state)
{
	for (int round = 0; round < 400; round++) {
		uint32_t points[60] = { 0xFEFF, '/', '/', '\n' };
		size_t first = round % 2, count = 4 + random_below(COUNT_OF(points) - 4);

		for (size_t i = 4; i < count; i++)
			do
				points[i] =
					1 + random_below((size_t)0x10FFFF >> 3 * random_below(6));
			while (points[i] >> 11 == 0x1B);
		struct span utf8 =
			convert("UTF-8", "UTF-32LE", span_of(points + 1, 4 * (count - 1)));
		assert_cleaned(convert(round & 2 ? "UTF-16BE" : "UTF-16LE", "UTF-32LE",
				       span_of(points + first, 4 * (count - first))),
			       utf8);
	}
}

static void what_would_be_cut_short_is_refused_by_name(void **state)
{
	struct span out;

	assert_refused(BYTES("int a;\nint b;\n// \xFF\nint c;"), "0xFF byte on line 3");
	assert_refused(BYTES("int a;\n\0int b;"), "NUL (0x00) byte on line 2");
	assert_refused(convert("UTF-32", "UTF-8", BYTES(SAMPLE)), "UTF-32");
	assert_refused(BYTES("\xFF\xFEx\0y"), "UTF-16");
	assert_refused(BYTES("\xFF\xFEx\0\x3D\xD8"), "UTF-16");
	assert_refused(BYTES("\xFF\xFEx\0\x00\xDEy\0"), "UTF-16");
	assert_refused(BYTES("\xFF\xFEx\0\x3D\xD8y\0"), "UTF-16");

	assert_int_equal(text_clean_source(&out, "\xFF\xFEi\0n\0", 0, &arena, "k.cu", &why),
			 -EILSEQ);
	assert_contains(why.text, "give its length");
}

static void ptx_loses_other_than_ascii_in_comments_alone(void **state)
{
	const char *const cases[][2] = {
		{ "\xEF\xBB\xBF// \xE9\nret; /* \xE4\xB8\n\xAD */ \xE9",
		  "// ?\nret; /* ??\n? */ \xE9" },
		{ ".file 1 \"/\xC3\xA9//\xC3\xA9.cu\" // \xFF",
		  ".file 1 \"/\xC3\xA9//\xC3\xA9.cu\" // ?" },
		{ "// \"\n// \xE9", "// \"\n// ?" },
		{ "/*/ \xE9", "/*/ ?" },
		{ "/**// \xE9", "/**// \xE9" },
		{ "\"", "\"" },
	};
	struct span out;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_int_equal(text_clean_ptx(&out, span_of_text(cases[i][0]), &arena, "p", &why),
				 0);
		assert_string_equal((const char *)out.data, cases[i][1]);
		assert_int_equal(out.len, strlen(cases[i][1]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_the_compiler_reads_well_is_left_alone),
		cmocka_unit_test(marks_lone_crs_and_counted_nuls_go),
		cmocka_unit_test(utf16_is_read_in_either_order_with_or_without_a_mark),
		cmocka_unit_test(what_would_be_cut_short_is_refused_by_name),
		cmocka_unit_test(ptx_loses_other_than_ascii_in_comments_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
