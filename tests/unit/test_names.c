/* Symbols' C++ names, how a caller's name is matched to them, and the names that PTX declares. */
#include "compiler/demangle.h"
#include "client/gpu/image.h"
#include "tests/unit/unit.h"

static void assert_demangles(const char *symbol, const char *expected)
{
	char out[DEMANGLED_MAX];

	demangle(out, symbol);
	assert_string_equal(out, expected);
}

static void test_demangle(void **state)
{
	static const char *const cases[][2] = {
		{ "saxpy", "saxpy" },
		{ "_Z5hellov", "hello" },
		{ "_ZL2stPi", "st" },
		{ "_ZN2ns7counterE", "ns::counter" },
		{ "_Z6reduceIfLi256EEvPT_", "reduce<float, 256>" },
		{ "_Z1kILb1ELin3ELm7EEvv", "k<true, -3, 7>" },
		{ "_Z1kIPKfKPhEvv", "k<const float*, unsigned char* const>" },
		{ "_Z1kIJifEEvDpT_", "k<int, float>" },
		{ "_Z1kIJEEvv", "k<>" },
		{ "_Z1kIL4Mode2EEvv", "k<(Mode)2>" },
		{ "_Z1kI6__halfS0_Evv", "k<__half, __half>" },
		{ "_ZN1a1kINS_1VIfEENS1_IS2_EEEEvv", "a::k<a::V<float>, a::V<a::V<float>>>" },
		{ "_Z1kISt4pairIifEEvv", "k<std::pair<int, float>>" },
		{ "_ZN36_GLOBAL__N__305e9065_4_a_cu_fd8270114anonEPi", "anon" },
		{ "__nv_static_25__305e9065_4_a_cu_fd827011__Z2stPi", "st" },
		{ "__nv_static_25__305e9065_4_a_cu_fd827011_sv", "sv" },
		{ "_ZN2ns1kIPFviEEEvv", "ns::k<...>" },
		{ "_Z1kIS9_Evv", "k<...>" },
		{ "_Z9short", "_Z9short" },
		{ "_Z", "_Z" },
		{ "", "" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_demangles(cases[i][0], cases[i][1]);
}

static void test_deep_and_long_arguments_are_elided(void **state)
{
	(void)state;
	for (const char *piece = "Pi"; *piece; piece++) {
		struct buf symbol = { 0 };
		buf_append_text(&symbol, "_Z1kI");
		for (int i = 0; i < 100000; i++)
			buf_append(&symbol, piece, 1);
		buf_append_text(&symbol, "iEvv");
		assert_demangles(buf_text(&symbol), "k<...>");
		buf_deinit(&symbol);
	}
}

/* With `count` 1, `expected` is the symbol; otherwise it is the list of choices. */
static void assert_finds(const struct names *names, const char *wanted, long count,
			 const char *expected)
{
	struct buf choices = { 0 };
	const char *symbol;

	assert_int_equal(names_find(names, wanted, &symbol, &choices), count);
	assert_string_equal(count == 1 ? symbol : buf_text(&choices), expected);
	buf_deinit(&choices);
}

static void test_preference(void **state)
{
	static const char *const symbols[] = {
		"_Z5hellov",	  "hello",	 "_Z1kv",	 "_ZN2ns1kEv",
		"_ZN1a1b4deepEv", "_Z3oneIfEvv", "_Z3twoIfEvv",	 "_Z3twoIdEvv",
		"_Z4overi",	  "_Z4overf",	 "_ZN1a4sameEv", "_ZN1b4sameEv",
	};
	struct names names = { 0 };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(symbols); i++)
		names_add(&names, span_of_text(symbols[i]));
	names_add_expression(&names, "two<real>", "_Z3twoIdEvv");

	assert_finds(&names, "hello", 1, "hello");
	assert_finds(&names, "_Z5hellov", 1, "_Z5hellov");
	assert_finds(&names, "k", 1, "_Z1kv");
	assert_finds(&names, "&::ns::k", 1, "_ZN2ns1kEv");
	assert_finds(&names, "deep", 1, "_ZN1a1b4deepEv");
	assert_finds(&names, "b::deep", 1, "_ZN1a1b4deepEv");
	assert_finds(&names, "one", 1, "_Z3oneIfEvv");
	assert_finds(&names, "two< float >", 1, "_Z3twoIfEvv");
	assert_finds(&names, "two <real>", 1, "_Z3twoIdEvv");
	assert_finds(&names, "two", 2, "\n  two<float>  (_Z3twoIfEvv)\n  two<real>  (_Z3twoIdEvv)");
	assert_finds(&names, "over", 2, "\n  over  (_Z4overi)\n  over  (_Z4overf)");
	assert_finds(&names, "same", 2, "\n  a::same  (_ZN1a4sameEv)\n  b::same  (_ZN1b4sameEv)");
	names_deinit(&names);
}

static void test_near_names_do_not_fit(void **state)
{
	static const char *const wrong[] = { "", "ed", "re", "ns", "s::red", "red<int>", "float" };
	struct names names = { 0 };

	(void)state;
	names_add(&names, span_of_text("_ZN2ns3redIfEEvv"));
	names_add(&names, span_of_text("\x1b[2J"));
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_finds(&names, wrong[i], 0, "\n  ns::red<float>  (_ZN2ns3redIfEEvv)\n  ?[2J");
	names_deinit(&names);
}

static void assert_symbols(const struct names *names, const char *expected)
{
	struct buf all = { 0 };

	for (size_t i = 0; names_symbol(names, i); i++)
		buf_printf(&all, "%s ", names_symbol(names, i));
	assert_string_equal(buf_text(&all), expected);
	buf_deinit(&all);
}

static void test_ptx_declarations(void **state)
{
	static const char ptx[] =
		"// .entry in_comment\n /* .global .u32 too; */ .version 7.0\n"
		".file 1 \"{.entry in_string\"\n"
		".global .attribute(.managed) .align 4 .u32 first;\n"
		".const .b8 table[2] = { 1, 2 }, second[4], third;\n"
		".global .u64 pointer = generic(first), after = first;\n"
		".global .align 1 .b8 $str[1] = {0};\n"
		".extern .shared .align 16 .b8 dynamic[];\n"
		".func (.param .b32 r) helper(.param .u64 .ptr .global p) { ret; }\n"
		".visible .entry\n/**/k(.param .u64 .ptr .global p);\n"
		".visible .entry k(.param .u64 p) .maxntid 1, 1, 1\n"
		"{ { ld.global.u32 %r, [first]; } }\n"
		".entry bare { ret; }";
	struct image image = { 0 };

	(void)state;
	image_read_ptx(&image, span_of_text(ptx));
	assert_symbols(&image.kernels, "k bare ");
	assert_symbols(&image.globals, "first table second third pointer after ");
	image_deinit(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_demangle),
		cmocka_unit_test(test_deep_and_long_arguments_are_elided),
		cmocka_unit_test(test_preference),
		cmocka_unit_test(test_near_names_do_not_fit),
		cmocka_unit_test(test_ptx_declarations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
