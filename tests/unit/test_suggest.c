/* What is offered for a mistyped name, and when nothing is. */
#include "proto/util/suggest.h"
#include "tests/unit/unit.h"

static const char *nearest(const char *typed)
{
	static const char *const names[] = { "ls",	 "rm",	    "run",     "stats",
					     "stop",	 "compile", "workers", "compile-timeout",
					     "max-size", "prewarm" };
	struct suggestion suggestion = { .typed = span_of_text(typed) };

	for (size_t i = 0; i < COUNT_OF(names); i++)
		suggest_consider(&suggestion, names[i]);
	return suggestion.name ? suggestion.name : "";
}

static void slips(void **state)
{
	assert_string_equal(nearest("stat"), "stats");
	assert_string_equal(nearest("status"), "stats");
	assert_string_equal(nearest("sotp"), "stop");
	assert_string_equal(nearest("sl"), "ls");
	assert_string_equal(nearest("complie"), "compile");
	assert_string_equal(nearest("compiletimout"), "compile-timeout");
	assert_string_equal(nearest("MAX_SIZE"), "max-size");
}

static void pieces(void **state)
{
	assert_string_equal(nearest("size"), "max-size");
	assert_string_equal(nearest("timeout"), "compile-timeout");
	assert_string_equal(nearest("prewarm-all-kernels"), "prewarm");
}

static void nothing_near(void **state)
{
	char long_word[200] = { 0 };

	memset(long_word, 's', sizeof(long_word) - 1);
	assert_string_equal(nearest(""), "");
	assert_string_equal(nearest("s"), "");
	assert_string_equal(nearest("frobnicate"), "");
	assert_string_equal(nearest(long_word), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slips),
		cmocka_unit_test(pieces),
		cmocka_unit_test(nothing_near),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
