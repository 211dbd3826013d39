/* Reading, writing and choosing GPU architectures. */
#include "compiler/arch.h"
#include "tests/unit/unit.h"

static void every_spelling_gives_the_compilers_own(void **state)
{
	const char *const cases[][2] = {
		{ "sm_90", "sm_90" },
		{ "SM_90", "sm_90" },
		{ "sm90", "sm_90" },
		{ "90", "sm_90" },
		{ "9.0", "sm_90" },
		{ " 8.6 ", "sm_86" },
		{ "9.0a", "sm_90a" },
		{ "SM_90A", "sm_90a" },
		{ "sm_100f", "sm_100f" },
		{ "12.1", "sm_121" },
		{ "compute_90", "compute_90" },
		{ "Compute_100a", "compute_100a" },
	};
	struct arch arch;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(arch_parse(&arch, span_of_text(cases[i][0])));
		assert_string_equal(arch_format(arch).text, cases[i][1]);
	}
	assert_true(arch_parse(&arch, BYTES("Native")));
	assert_int_equal(arch.number, 0);
}

static void anything_else_is_refused(void **state)
{
	const char *const cases[] = {
		"",	   " ",	     "sm_",	      "9",
		"sm_1000", "sm_90b", "sm_90af",	      "sm__90",
		"-90",	   "9.",     "9.00",	      "90 a",
		"nativea", "gfx90a", "sm_4294967386", "sm_90                                  x"
	};
	struct arch arch;

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		if (arch_parse(&arch, span_of_text(cases[i])))
			fail_msg("\"%s\" is read as %s", cases[i], arch_format(arch).text);
	assert_false(arch_parse(&arch, BYTES("90\0a")));
}

static void a_list_keeps_its_order_and_drops_only_true_repeats(void **state)
{
	const char *const expected[] = { "sm_90", "sm_80", "sm_90a", "compute_90" };
	struct arch archs[ARCH_LIST_MAX];
	struct why why;

	assert_int_equal(arch_parse_list(archs, "90, sm_80;9.0,90a,compute_90,8.0", &why), 4);
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		assert_string_equal(arch_format(archs[i]).text, expected[i]);
}

static void a_wrong_list_names_its_fault(void **state)
{
	struct arch archs[ARCH_LIST_MAX];
	struct buf list = { 0 };
	struct why why;

	assert_int_equal(arch_parse_list(archs, "80,hopper,90", &why), -EINVAL);
	assert_contains(why.text, "\"hopper\"");
	assert_int_equal(arch_parse_list(archs, "80,", &why), -EINVAL);

	for (int i = 0; i < ARCH_LIST_MAX; i++)
		buf_printf(&list, "%s%d", i ? "," : "", 50 + i);
	assert_int_equal(arch_parse_list(archs, buf_text(&list), &why), ARCH_LIST_MAX);
	buf_append_text(&list, ",120");
	assert_int_equal(arch_parse_list(archs, buf_text(&list), &why), -EINVAL);
	assert_contains(why.text, "at most");
	buf_deinit(&list);
}

static void a_newer_gpu_gets_a_cubin_of_its_generation_or_ptx(void **state)
{
	const char *known = "90 75 80 86 100";
	const struct {
		int gpu;
		const char *best;
	} cases[] = { { 86, "sm_86" }, { 89, "sm_86" }, { 103, "sm_100" }, { 120, "compute_100" } };
	struct arch best;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(arch_compatible(&best, cases[i].gpu, known));
		assert_string_equal(arch_format(best).text, cases[i].best);
		assert_int_equal(arch_is_known(cases[i].gpu, known), i == 0);
	}
	assert_false(arch_compatible(&best, 70, known));
	assert_false(arch_compatible(&best, 90, ""));
}

static void tegra_cubins_are_for_their_own_chip_alone(void **state)
{
	const char *known = "75 80 86 87 90 100 101 120";
	const struct {
		int gpu;
		const char *best;
	} cases[] = { { 103, "sm_100" },    { 89, "sm_86" },	    { 101, "sm_101" },
		      { 88, "compute_86" }, { 110, "compute_100" }, { 121, "sm_120" } };
	struct arch best;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(arch_compatible(&best, cases[i].gpu, known));
		assert_string_equal(arch_format(best).text, cases[i].best);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_gives_the_compilers_own),
		cmocka_unit_test(anything_else_is_refused),
		cmocka_unit_test(a_list_keeps_its_order_and_drops_only_true_repeats),
		cmocka_unit_test(a_wrong_list_names_its_fault),
		cmocka_unit_test(a_newer_gpu_gets_a_cubin_of_its_generation_or_ptx),
		cmocka_unit_test(tegra_cubins_are_for_their_own_chip_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
