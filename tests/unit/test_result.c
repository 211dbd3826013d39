/* Decoding what a compile leaves: its result and its trace. */
#include "proto/limits.h"
#include "proto/result.h"
#include "proto/trace.h"
#include "tests/unit/unit.h"

static void a_result_gives_its_parts_and_skips_unknown_tags(void **state)
{
	struct buf bytes = { 0 };
	struct result result;

	field_put(&bytes, RESULT_TAG_PADDING, BYTES("\0\0\0"));
	field_put_terminated(&bytes, RESULT_TAG_PART + PART_CUBIN, BYTES("\177ELF\0x"));
	field_put_terminated(&bytes, RESULT_TAG_PART + PART_LTOIR, BYTES(""));
	field_put_number(&bytes, RESULT_TAG_PART_STATUS + PART_PTX, 3);
	field_put(&bytes, RESULT_TAG_PART + PART_COUNT, BYTES("a later part"));
	field_put(&bytes, RESULT_TAG_PART_STATUS + PART_COUNT, BYTES("its status"));
	field_put(&bytes, UINT32_MAX, BYTES("anything"));
	field_put_text(&bytes, RESULT_TAG_ARCHS, "75 80");
	field_put_number(&bytes, RESULT_TAG_STEPS, 2);
	field_put_number(&bytes, RESULT_TAG_STATUS, 6);
	field_put_number(&bytes, RESULT_TAG_MICROS, UINT64_C(1) << 40);

	assert_int_equal(result_decode(&result, buf_span(&bytes)), 0);
	assert_int_equal(result.status, 6);
	assert_int_equal(result.micros, UINT64_C(1) << 40);
	assert_int_equal(result.steps, 2);
	assert_string_equal(result.archs, "75 80");
	assert_span_equal(result.parts[PART_CUBIN], BYTES("\177ELF\0x"));
	assert_int_equal(result.part_status[PART_CUBIN], 0);
	assert_int_equal(result.part_status[PART_LTOIR], 0);
	assert_int_equal(result.part_status[PART_PTX], 3);
	assert_int_equal(result.part_status[PART_LOG], PART_NOT_ASKED);
	for (int part = 0; part < PART_COUNT; part++)
		assert_int_equal(result.parts[part].data[result.parts[part].len], 0);
	buf_deinit(&bytes);
}

static void lowered_names_keep_their_places(void **state)
{
	struct buf bytes = { 0 };
	struct result result;
	const char *names[4];

	field_put_text(&bytes, RESULT_TAG_LOWERED, "_Z1av");
	field_put(&bytes, RESULT_TAG_LOWERED, BYTES(""));
	field_put_number(&bytes, RESULT_TAG_STATUS, 0);
	field_put_text(&bytes, RESULT_TAG_LOWERED, "_Z1cv");
	assert_int_equal(result_decode(&result, buf_span(&bytes)), 0);

	result_lowered_names(&result, names, COUNT_OF(names));
	assert_string_equal(names[0], "_Z1av");
	assert_null(names[1]);
	assert_string_equal(names[2], "_Z1cv");
	assert_null(names[3]);
	buf_deinit(&bytes);
}

static void a_result_needs_a_status_and_well_formed_values(void **state)
{
	const uint32_t tags[] = { RESULT_TAG_STATUS,	      RESULT_TAG_MICROS,
				  RESULT_TAG_ARCHS,	      RESULT_TAG_LOWERED,
				  RESULT_TAG_PART + PART_PTX, RESULT_TAG_PART_STATUS };
	struct result result;

	assert_int_equal(result_decode(&result, BYTES("")), -EBADMSG);
	for (size_t i = 0; i < COUNT_OF(tags); i++) {
		struct buf bytes = { 0 };
		field_put_number(&bytes, RESULT_TAG_STATUS, 0);
		field_put(&bytes, tags[i], BYTES("xyz"));
		assert_int_equal(result_decode(&result, buf_span(&bytes)), -EBADMSG);
		buf_deinit(&bytes);
	}
}

static const uint8_t digest[DIGEST_SIZE] = { 1, 0, 2, [DIGEST_SIZE - 1] = 9 };

static void a_trace_comes_back_in_order(void **state)
{
	const struct trace_step steps[] = {
		{ "/a", NULL, PATH_DIRECTORY, 0 },  { "/a/x.h", digest, PATH_FILE, 1 },
		{ "", NULL, PATH_ABSENT, 2 },	    { "/b/x.h", NULL, PATH_UNREAD, 1 },
		{ "/c/x.h", NULL, PATH_DENIED, 4 },
	};
	struct buf bytes = { 0 };
	struct trace trace;

	assert_int_equal(trace_decode(&trace, buf_span(&bytes)), 0);
	assert_int_equal(trace.count, 0);
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		trace_put_step(&bytes, &steps[i]);
	assert_int_equal(trace_decode(&trace, buf_span(&bytes)), 0);
	assert_int_equal(trace.count, COUNT_OF(steps));
	for (size_t i = 0; i < trace.count; i++) {
		assert_string_equal(trace.steps[i].path, steps[i].path);
		assert_int_equal(trace.steps[i].kind, steps[i].kind);
		assert_int_equal(trace.steps[i].same_as, steps[i].same_as);
		assert_int_equal(!trace.steps[i].digest, !steps[i].digest);
	}
	assert_memory_equal(trace.steps[1].digest, digest, DIGEST_SIZE);
	trace_deinit(&trace);
	buf_deinit(&bytes);
}

static int decode_repeated(struct trace_step step, size_t count, size_t cut)
{
	struct buf bytes = { 0 };
	struct trace trace;

	while (count--)
		trace_put_step(&bytes, &step);
	int r = trace_decode(&trace, span_of(bytes.data, bytes.len - cut));
	assert_true(r == 0 || !trace.steps);
	trace_deinit(&trace);
	buf_deinit(&bytes);
	return r;
}

static void a_step_that_cannot_be_checked_is_refused(void **state)
{
	const struct trace_step wrong[] = {
		{ "x", NULL, PATH_ODD, 0 },
		{ "x", NULL, 0, 0 },
		{ "x", NULL, PATH_ABSENT, 1 }, /* the same as a later step */
	};
	struct trace trace;

	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_int_equal(decode_repeated(wrong[i], 2, 0), -EBADMSG);
	assert_int_equal(decode_repeated((struct trace_step){ "x", digest, PATH_FILE, 0 }, 2, 1),
			 -EBADMSG);
	/* A file with no digest, and a path with no NUL. */
	assert_int_equal(trace_decode(&trace, BYTES("\3\0\0\0\6\0\0\0\0\0\0\0x\0")), -EBADMSG);
	assert_int_equal(trace_decode(&trace, BYTES("\1\0\0\0\6\0\0\0\0\0\0\0xy")), -EBADMSG);
}

static void a_trace_is_allowed_up_to_its_limits(void **state)
{
	struct trace_step step = { "x", NULL, PATH_ABSENT, 0 };
	char path[LIMIT_PATH + 1] = "";

	assert_int_equal(decode_repeated(step, LIMIT_LOOKUPS, 0), 0);
	assert_int_equal(decode_repeated(step, LIMIT_LOOKUPS + 1, 0), -EBADMSG);
	step.path = memset(path, 'x', LIMIT_PATH - 1);
	assert_int_equal(decode_repeated(step, 1, 0), 0);
	assert_int_equal(decode_repeated(step, LIMIT_TRACE / LIMIT_PATH, 0), -EBADMSG);
	path[LIMIT_PATH - 1] = 'x';
	assert_int_equal(decode_repeated(step, 1, 0), -EBADMSG);
}

static void only_a_file_has_contents_after_its_stamp(void **state)
{
	struct {
		struct stamp stamp;
		char text[8];
	} file = { { .kind = PATH_FILE, .inode = 5 }, "1234567" };
	struct span contents;
	struct stamp stamp;

	assert_true(stamp_split(span_of(&file, sizeof(file)), &stamp, &contents));
	assert_int_equal(stamp.inode, 5);
	assert_span_equal(contents, BYTES("1234567\0"));
	assert_false(stamp_split(span_of(&file, sizeof(stamp) - 1), &stamp, &contents));
	file.stamp.kind = PATH_ABSENT;
	assert_false(stamp_split(span_of(&file, sizeof(file)), &stamp, &contents));
	assert_true(stamp_split(span_of(&file, sizeof(stamp)), &stamp, &contents));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_result_gives_its_parts_and_skips_unknown_tags),
		cmocka_unit_test(lowered_names_keep_their_places),
		cmocka_unit_test(a_result_needs_a_status_and_well_formed_values),
		cmocka_unit_test(a_trace_comes_back_in_order),
		cmocka_unit_test(a_step_that_cannot_be_checked_is_refused),
		cmocka_unit_test(a_trace_is_allowed_up_to_its_limits),
		cmocka_unit_test(only_a_file_has_contents_after_its_stamp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
