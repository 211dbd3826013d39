/* The reader of NVRTC's and nvJitLink's options. */
#include "compiler/compiler.h"
#include "tests/unit/unit.h"

struct example {
	const char *options[4];
	enum option_role role; /* of the first option */
	const char *value;
	size_t last;
};

static struct request request_of(enum request_kind kind, const char *const *options)
{
	struct request request = { .kind = kind, .options = options };

	while (options[request.option_count])
		request.option_count++;
	return request;
}

static void check_examples(enum request_kind kind, const struct example *each, size_t count)
{
	for (; count--; each++) {
		struct request request = request_of(kind, each->options);
		struct option_use use;
		size_t cursor = 0;

		assert_true(option_next(&request, &cursor, &use));
		if (use.role != each->role || use.last != each->last || cursor != use.last + 1 ||
		    !span_equal(span_of(use.value, use.value_len), span_of_text(each->value)))
			fail_msg("\"%s\" is read with role %d and value \"%.*s\", up to string %zu",
				 each->options[0], use.role, (int)use.value_len,
				 use.value ? use.value : "", use.last);
	}
}

static void values_are_found_in_every_form_that_nvrtc_takes(void **state)
{
	const struct example examples[] = {
		{ { "-Ia" }, OPTION_INCLUDE_DIR, "a", 0 },
		{ { "-I a b" }, OPTION_INCLUDE_DIR, "a b", 0 },
		{ { "-I=a" }, OPTION_INCLUDE_DIR, "a", 0 },
		{ { "-I", "a" }, OPTION_INCLUDE_DIR, "a", 1 },
		{ { " \t-I ", " a " }, OPTION_INCLUDE_DIR, "a", 1 },
		{ { "-I" }, OPTION_INCLUDE_DIR, NULL, 0 },
		{ { "--include-path=/a=b" }, OPTION_INCLUDE_DIR, "/a=b", 0 },
		{ { "--include-path", "a" }, OPTION_INCLUDE_DIR, "a", 1 },
		{ { "-include=x.h" }, OPTION_PRE_INCLUDE, "x.h", 0 },
		{ { "--pre-include", "x.h" }, OPTION_PRE_INCLUDE, "x.h", 1 },
		{ { "-arch=sm_90" }, OPTION_ARCH, "sm_90", 0 },
		{ { "--gpu-architecture", "sm_90" }, OPTION_ARCH, "sm_90", 1 },
	};

	check_examples(REQUEST_COMPILE, examples, COUNT_OF(examples));
}

static void options_that_change_the_caching_have_their_roles(void **state)
{
	const struct example examples[] = {
		{ { "-G", "-w" }, OPTION_DEBUG_INFO, NULL, 0 },
		{ { "--generate-line-info" }, OPTION_DEBUG_INFO, NULL, 0 },
		{ { "-dc" }, OPTION_RELOCATABLE, NULL, 0 },
		{ { "-rdc=true" }, OPTION_RELOCATABLE, "true", 0 },
		{ { "-rdc", "false" }, OPTION_OTHER, "false", 1 },
		{ { "-dlto" }, OPTION_LTO, NULL, 0 },
		{ { "--pch" }, OPTION_PCH_HINT, NULL, 0 },
		{ { "--pch-dir", "d" }, OPTION_PCH_HINT, "d", 1 },
		{ { "--use-pch=f" }, OPTION_UNCACHEABLE, "f", 0 },
		{ { "--create-pch", "f" }, OPTION_UNCACHEABLE, "f", 1 },
		{ { "--time=-" }, OPTION_UNCACHEABLE, "-", 0 },
		{ { "--fdevice-time-trace=f" }, OPTION_UNCACHEABLE, "f", 0 },
	};

	check_examples(REQUEST_COMPILE, examples, COUNT_OF(examples));
}

static void lookalikes_and_values_are_not_taken_for_options(void **state)
{
	const struct example examples[] = {
		{ { "" }, OPTION_OTHER, NULL, 0 },
		{ { "-" }, OPTION_OTHER, NULL, 0 },
		{ { "-Gx" }, OPTION_OTHER, NULL, 0 },
		{ { "-g" }, OPTION_OTHER, NULL, 0 },
		{ { "-archive", "x" }, OPTION_OTHER, NULL, 0 },
		{ { "--pch-verbose=true" }, OPTION_OTHER, NULL, 0 },
		{ { "-DX=-G" }, OPTION_DEFINE, "X=-G", 0 },
		{ { "-D", "-Ia" }, OPTION_DEFINE, "-Ia", 1 },
		{ { "-Xptxas", "-v" }, OPTION_OTHER, "-v", 1 },
	};

	check_examples(REQUEST_COMPILE, examples, COUNT_OF(examples));
}

static void the_linker_has_options_of_its_own(void **state)
{
	const struct example examples[] = {
		{ { "-arch=sm_90" }, OPTION_ARCH, "sm_90", 0 },
		{ { "-arch", "sm_90" }, OPTION_ARCH, NULL, 0 },
		{ { "-lto" }, OPTION_LTO, NULL, 0 },
		{ { "-g" }, OPTION_DEBUG_INFO, NULL, 0 },
		{ { "-time", "-lto" }, OPTION_UNCACHEABLE, NULL, 0 },
		{ { "-Ia" }, OPTION_OTHER, NULL, 0 },
	};

	check_examples(REQUEST_LINK, examples, COUNT_OF(examples));
}

static void the_last_of_repeats_counts(void **state)
{
	const char *const options[] = { "-arch=sm_80", "-arch", "sm_90", "-D", "-arch=x", NULL };
	struct request request = request_of(REQUEST_COMPILE, options);
	struct option_use use;

	assert_true(option_find(&request, OPTION_ARCH, &use));
	assert_int_equal(use.first, 1);
	assert_ptr_equal(use.value, options[2]);
	assert_false(option_find(&request, OPTION_LTO, NULL));
}

static void variables_that_change_the_compiler_are_noticed(void **state)
{
	char **saved = environ;
	char *entries[] = { "", "N", "NV_NVVM_VERSIONS=1", "XNV_NVVM_VERSION=1", NULL, NULL };

	environ = entries;
	const char *lookalike = compiler_variable_set(compilers[0]);
	entries[4] = "NV_NVVM_VERSION=";
	const char *found = compiler_variable_set(compilers[0]);
	environ = NULL;
	const char *cleared = compiler_variable_set(compilers[0]);
	environ = saved;

	assert_null(lookalike);
	assert_string_equal(found, "NV_NVVM_VERSION");
	assert_null(cleared);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_found_in_every_form_that_nvrtc_takes),
		cmocka_unit_test(options_that_change_the_caching_have_their_roles),
		cmocka_unit_test(lookalikes_and_values_are_not_taken_for_options),
		cmocka_unit_test(the_linker_has_options_of_its_own),
		cmocka_unit_test(the_last_of_repeats_counts),
		cmocka_unit_test(variables_that_change_the_compiler_are_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
