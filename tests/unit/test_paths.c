/* Virtual paths: what enters the key, and the way back to real files. */
#include "client/fs/virtual.h"
#include "tests/unit/unit.h"

#define PAD "/_/_/_/_/_/_/_/_"
#define ROOT(n) "/cubind/" #n PAD
#define DIGEST "0123456789abcdef0123456789abcdef01234567"
#define OPTIONS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct compiler_build build = { .id = "nvrtc:aa:bb", .major = 13 };
static struct arena arena;
static struct paths paths;
static struct request canonical;

static void virtualize_request(struct request request, const char *const *options, bool real)
{
	request.options = options;
	while (options && options[request.option_count])
		request.option_count++;
	arena_deinit(&arena);
	assert_int_equal(paths_virtualize(&paths, &canonical, &request, &build,
					  real ? PATHS_REAL : PATHS_VIRTUAL, &arena),
			 0);
	assert_string_equal(canonical.compiler, build.id);
}

static void virtualize(const char *name, const char *const *options)
{
	virtualize_request((struct request){ .kind = REQUEST_COMPILE, .name = name, .source = "" },
			   options, false);
}

static void assert_options(const char *const *expected)
{
	for (size_t i = 0; i < canonical.option_count; i++) {
		assert_non_null(expected[i]);
		assert_string_equal(canonical.options[i], expected[i]);
	}
	assert_null(expected[canonical.option_count]);
}

static const char *real_of(const char *path)
{
	static char real[PATH_MAX];
	int r = paths_to_real(&paths, path, real);

	return r == 0 ? real : r == -EXDEV ? "(needs real paths)" : "(too long)";
}

static const char *restored(const char *log)
{
	struct span out = paths_restore_log(&paths, span_of(log, strlen(log) + 1));

	assert_int_equal(out.len, strlen((const char *)out.data) + 1);
	return (const char *)out.data;
}

static void directories_become_roots_in_every_spelling(void **state)
{
	virtualize("/src/k.cu", OPTIONS("-I/a", "-I", "b c", "--include-path=/a//", " -I /src ",
					"-include=/p/x.h", "-include=y/x.h", "-DX=/a", "-I-"));
	assert_string_equal(canonical.cwd, ROOT(0));
	assert_string_equal(canonical.name, ROOT(1) "/k.cu");
	assert_options(OPTIONS("-I" ROOT(2), "-I", ROOT(3), "--include-path=" ROOT(2) "//",
			       " -I " ROOT(4) " ", "-include=" ROOT(5) "/x.h", "-include=y/x.h",
			       "-DX=/a", "-I-"));
	assert_string_equal(real_of(ROOT(1) "/k.cu"), "/src/k.cu");
	assert_string_equal(real_of(ROOT(3) "/x.h"), "b c/x.h");
	assert_string_equal(real_of(ROOT(5) "/x.h"), "/p/x.h");
}

static void debug_info_keeps_real_paths_and_the_working_directory(void **state)
{
	const char *const flags[] = { "-G", "-lineinfo" };

	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		virtualize("/src/k.cu", OPTIONS("-I/a", flags[i]));
		assert_string_equal(canonical.name, "/src/k.cu");
		assert_string_equal(canonical.cwd, scratch_dir());
		assert_options(OPTIONS("-I/a", flags[i]));
		assert_string_equal(real_of(ROOT(1) "/x"), ROOT(1) "/x");
	}
}

static void an_in_memory_header_named_by_a_path_keeps_real_paths(void **state)
{
	const struct {
		const char *header;
		const char *program;
	} cases[] = { { "/abs/x.h", "src/k.cu" },
		      { "inc/x.h", "src/k.cu" },
		      { "src/x.h", "src/k.cu" },
		      { "include/x.h", ROOT(1) "/k.cu" },
		      { "x.h", ROOT(1) "/k.cu" } };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct request_item header = { .name = cases[i].header };
		virtualize_request((struct request){ .kind = REQUEST_COMPILE,
						     .name = "src/k.cu",
						     .items = &header,
						     .item_count = 1 },
				   OPTIONS("-Iinc"), false);
		assert_string_equal(canonical.name, cases[i].program);
	}
}

static void a_digest_for_a_name_is_replaced_unless_units_are_linked(void **state)
{
	virtualize("/tmp/x/" DIGEST ".cubin.cu", NULL);
	assert_string_equal(canonical.name, ROOT(1) "/cubind_program.cubin.cu");
	assert_string_equal(real_of(canonical.name), "/tmp/x/" DIGEST ".cubin.cu");
	assert_string_equal(restored(ROOT(1) "/cubind_program.cubin.cu(3): error"),
			    "/tmp/x/" DIGEST ".cubin.cu(3): error");

	virtualize("/tmp/x//" DIGEST ".cu", NULL);
	assert_string_equal(restored(canonical.name), "/tmp/x//" DIGEST ".cu");

	virtualize("/tmp/x/" DIGEST ".cu", OPTIONS("-rdc=true"));
	assert_string_equal(canonical.name, ROOT(1) "/" DIGEST ".cu");
	virtualize("/tmp/x/" DIGEST ".cu", OPTIONS("-dlto"));
	assert_string_equal(canonical.name, ROOT(1) "/" DIGEST ".cu");
	virtualize("/tmp/x/decade.cu", NULL);
	assert_string_equal(canonical.name, ROOT(1) "/decade.cu");
}

static void a_neighbour_named_like_the_stand_in_is_itself(void **state)
{
	virtualize("/tmp/x/" DIGEST ".cu", NULL);
	assert_string_equal(real_of(ROOT(1) "/cubind_program_config.h"),
			    "/tmp/x/cubind_program_config.h");
}

static void precompiled_header_hints_go_only_where_nvrtc_knows_them(void **state)
{
	virtualize("k.cu", OPTIONS("--pch", "-w", "--pch-dir", "/tmp/d"));
	assert_options(OPTIONS("-w"));

	build.major = 12;
	virtualize("k.cu", OPTIONS("--pch", "-w"));
	build.major = 13;
	assert_string_equal(canonical.options[0], "--pch");
}

static void link_inputs_lose_their_names_and_get_them_back_in_the_log(void **state)
{
	const struct request_item inputs[] = { { .name = "/tmp/a.ptx" }, { 0 }, { .name = "b" } };

	virtualize_request(
		(struct request){ .kind = REQUEST_LINK, .items = inputs, .item_count = 3 }, NULL,
		false);
	assert_string_equal(canonical.items[0].name, ROOT(1));
	assert_null(canonical.items[1].name);
	assert_string_equal(restored("'" ROOT(2) "' and '" ROOT(1) "'"), "'b' and '/tmp/a.ptx'");
}

static void a_path_is_mapped_as_text(void **state)
{
	virtualize("/k.cu", OPTIONS("-I/a/link/../b", "-Irel/inc"));
	assert_string_equal(real_of(ROOT(1)), "/");
	assert_string_equal(real_of(ROOT(1) "/x.h"), "/x.h");
	assert_string_equal(real_of(ROOT(2) "/./d/../../x.h"), "/a/link/../b/./d/../../x.h");
	assert_string_equal(real_of(ROOT(2) "/_/x.h"), "/a/link/../b/_/x.h");
	assert_string_equal(real_of(ROOT(0) "/x.h"), scratch_path("x.h"));
	assert_string_equal(real_of("x.h"), "x.h");
	assert_string_equal(real_of("/usr/include/x.h"), "/usr/include/x.h");
	assert_string_equal(real_of("/cubinder/x.h"), "/cubinder/x.h");
}

static void part_of_the_padding_is_a_lexical_ancestor(void **state)
{
	virtualize("k.cu", OPTIONS("-I/a/./b//c/", "-Irel/inc"));
	assert_string_equal(real_of("/cubind/1/_/_/_/_/_/_/_/x.h"), "/a/b/x.h");
	assert_string_equal(real_of("/cubind/1/_/_/_/_/_/_/_x.h"), "/a/_x.h");
	assert_string_equal(real_of("/cubind/1/_/x.h"), "/x.h");
	assert_string_equal(real_of("/cubind/2/_/_/_/_/_/_/_"), scratch_path("rel"));
}

static void a_path_out_of_the_padding_needs_real_paths(void **state)
{
	const char *const cases[] = {
		ROOT(1) "/../../../../../../../../../x.h",
		ROOT(1) "/../_/x.h",
		"../../../../../../../../../x.h",
		ROOT(2) "/x.h",
		ROOT(18446744073709551617) "/x.h",
		"/cubind/x.h",
		"/cubind",
	};

	virtualize("k.cu", OPTIONS("-I/a"));
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_string_equal(real_of(cases[i]), "(needs real paths)");
	assert_string_equal(real_of(ROOT(1) "/../../../../../../../../x.h"),
			    "/a/../../../../../../../../x.h");
}

static void a_real_path_that_is_too_long_is_an_error(void **state)
{
	static char option[PATH_MAX + 3] = "-I/";

	memset(option + 3, 'x', PATH_MAX - 10);
	virtualize("k.cu", OPTIONS(option));
	assert_int_equal(strlen(real_of(ROOT(1) "/x.h")), PATH_MAX - 5);
	assert_string_equal(real_of(ROOT(1) "/0123456789.h"), "(too long)");
}

static void a_log_gets_real_paths_and_is_otherwise_unchanged(void **state)
{
	const char *untouched = "no path here";

	virtualize("src/k.cu", OPTIONS("-I/a"));
	assert_ptr_equal(restored(untouched), untouched);
	assert_string_equal(restored(ROOT(1) "/k.cu(1): \"" ROOT(2) "/x.h\" /cubind/9/ /cubind/"),
			    "src/k.cu(1): \"/a/x.h\" /cubind/9/ /cubind/");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(directories_become_roots_in_every_spelling),
		scratch_test(debug_info_keeps_real_paths_and_the_working_directory),
		cmocka_unit_test(an_in_memory_header_named_by_a_path_keeps_real_paths),
		cmocka_unit_test(a_digest_for_a_name_is_replaced_unless_units_are_linked),
		cmocka_unit_test(a_neighbour_named_like_the_stand_in_is_itself),
		cmocka_unit_test(precompiled_header_hints_go_only_where_nvrtc_knows_them),
		cmocka_unit_test(link_inputs_lose_their_names_and_get_them_back_in_the_log),
		scratch_test(a_path_is_mapped_as_text),
		scratch_test(part_of_the_padding_is_a_lexical_ancestor),
		cmocka_unit_test(a_path_out_of_the_padding_needs_real_paths),
		cmocka_unit_test(a_real_path_that_is_too_long_is_an_error),
		cmocka_unit_test(a_log_gets_real_paths_and_is_otherwise_unchanged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
