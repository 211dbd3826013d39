/* Sizes, durations, counts and switches as people write them. */
#include "proto/util/units.h"
#include "tests/unit/unit.h"

#define KIB UINT64_C(1024)
#define GIB (KIB * KIB * KIB)

struct example {
	const char *text;
	uint64_t value;
};

static void check_parser(bool (*parse)(const char *, uint64_t *), const struct example *good,
			 const char *const *bad)
{
	uint64_t value;

	for (; good->text; good++)
		if (!parse(good->text, &value) || value != good->value)
			fail_msg("\"%s\" is not read as %ju", good->text, (uintmax_t)good->value);
	for (; *bad; bad++)
		if (parse(*bad, &value))
			fail_msg("\"%s\" is read as %ju", *bad, (uintmax_t)value);
}

static void sizes(void **state)
{
	const struct example good[] = {
		{ "0", 0 },
		{ "4096", 4096 },
		{ "7B", 7 },
		{ "1k", KIB },
		{ "500m", 500 * KIB * KIB },
		{ "10G", 10 * GIB },
		{ "10GB", 10 * GIB },
		{ "10GiB", 10 * GIB },
		{ "10gi", 10 * GIB },
		{ " 1.5 GiB", 3 * GIB / 2 },
		{ ".5k", 512 },
		{ "2T", 2 * KIB * GIB },
		{ "1P", KIB * KIB * GIB },
		{ NULL, 0 },
	};
	const char *const bad[] = { "",	    " ",    "G",     ".",
				    "-1",   "+1",   "1e9",   "0x10",
				    "1,5G", "10GG", "10 iB", "1.2.3",
				    "nan",  "10X",  "9999P", "99999999999999999999",
				    NULL };

	check_parser(parse_size, good, bad);
}

static void durations(void **state)
{
	const struct example good[] = {
		{ "0", 0 },	   { "30", 30000 },	{ "0.5", 500 },	   { "1.001", 1001 },
		{ "250ms", 250 },  { "30 s", 30000 },	{ "15m", 900000 }, { "15min", 900000 },
		{ "2H", 7200000 }, { "7d", 604800000 }, { NULL, 0 },
	};
	const char *const bad[] = {
		"", "s", "-1", "1w", "1m30s", "1:30", "9999999999999999d", NULL
	};

	check_parser(parse_duration, good, bad);
}

static void counts(void **state)
{
	const struct example good[] = {
		{ "0", 0 }, { "010", 10 }, { "999999999999999999", 999999999999999999 }, { NULL, 0 }
	};
	const char *const bad[] = { "", " 1", "-1", "1.0", "1k", "18446744073709551617", NULL };

	check_parser(parse_count, good, bad);
}

static void switches(void **state)
{
	const char *const off[] = { NULL, "", "0", "no", "OFF", "False" };
	const char *const on[] = { "1", "yes", "on", "true", "2", "none of these" };

	for (size_t i = 0; i < COUNT_OF(off); i++)
		assert_false(parse_switch(off[i]));
	for (size_t i = 0; i < COUNT_OF(on); i++)
		assert_true(parse_switch(on[i]));
}

static void a_printed_size_reads_back_within_a_tenth(void **state)
{
	assert_string_equal(format_size(0).text, "0 B");
	assert_string_equal(format_size(1023).text, "1023 B");
	assert_string_equal(format_size(KIB).text, "1 KiB");
	assert_string_equal(format_size(3 * GIB / 2).text, "1.5 GiB");
	assert_string_equal(format_size(UINT64_MAX).text, "15.9 EiB");
	for (int round = 0; round < 10000; round++) {
		uint64_t size = random_below((size_t)2 << random_below(59)), read;
		assert_true(parse_size(format_size(size).text, &read));
		assert_in_range(read, size - size / 10 - (size > 0), size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes),
		cmocka_unit_test(durations),
		cmocka_unit_test(counts),
		cmocka_unit_test(switches),
		cmocka_unit_test(a_printed_size_reads_back_within_a_tenth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
