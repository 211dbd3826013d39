/* The containers: buf, arena, list and table. */
#include "proto/util/arena.h"
#include "proto/util/list.h"
#include "proto/util/table.h"
#include "proto/util/why.h"
#include "tests/unit/unit.h"

#include <stdalign.h>

static void a_buf_keeps_what_it_is_given_as_it_grows(void **state)
{
	static char expected[20000];
	struct buf buf = { 0 };
	size_t len = 0;

	assert_string_equal(buf_text(&buf), "");
	for (int i = 0; i < 2000; i++) {
		buf_printf(&buf, "%d,", i);
		len += (size_t)sprintf(expected + len, "%d,", i);
	}
	assert_string_equal(buf_text(&buf), expected);
	assert_int_equal(buf.len, len);
	buf_deinit(&buf);
}

static void span_find_agrees_with_memmem(void **state)
{
	uint8_t text[300], word[6];

	for (int round = 0; round < 20000; round++) {
		size_t len = random_below(sizeof(text)), word_len = 1 + random_below(sizeof(word));
		size_t letters = 2 + random_below(12);
		for (size_t i = 0; i < len; i++)
			text[i] = (uint8_t)(random_below(letters) * 19);
		for (size_t i = 0; i < word_len; i++)
			word[i] = (uint8_t)(random_below(letters) * 19);
		uint8_t *copy = exact_copy(text, len);
		assert_ptr_equal(span_find(span_of(copy, len), span_of(word, word_len)),
				 memmem(copy, len, word, word_len));
		free(copy);
	}
}

static void a_buf_remembers_a_failure(void **state)
{
	struct buf buf = { 0 };

	buf_append_text(&buf, "kept");
	assert_null(buf_reserve(&buf, SIZE_MAX - 2));
	buf_printf(&buf, "%s", "lost");
	assert_null(buf_text(&buf));
	assert_span_equal(buf_span(&buf), BYTES("kept"));
	buf_deinit(&buf);
	assert_false(buf.failed);
}

static void a_file_is_read_up_to_its_limit_exactly(void **state)
{
	static const uint8_t contents[40000] = { 1, [39999] = 2 };
	struct span whole = span_of(contents, sizeof(contents));
	struct buf buf = { 0 };

	scratch_write("file", whole);
	buf_append_text(&buf, "ab");
	assert_int_equal(buf_read_file(&buf, "file", whole.len), 0);
	assert_span_equal(span_of(buf.data + 2, buf.len - 2), whole);
	assert_int_equal(buf_read_file(&buf, "file", whole.len - 1), -EFBIG);
	assert_int_equal(buf_read_file(&buf, "/dev/zero", 100000), -EFBIG);
	assert_int_equal(buf_read_file(&buf, "absent", 1), -ENOENT);
	assert_int_equal(buf_read_file(&buf, ".", 1), -EISDIR);
	buf_deinit(&buf);
}

static void hex_is_lower_case_and_terminated(void **state)
{
	char text[8] = "xxxxxxx";

	hex_encode(text, (const uint8_t *)"\x00\xAB\x7F", 3);
	assert_string_equal(text, "00ab7f");
}

static void a_reason_may_quote_itself_and_is_cut_to_fit(void **state)
{
	struct why why;

	assert_int_equal(why_set(&why, -7, "inner"), -7);
	why_set(&why, 0, "outer: %s", why.text);
	assert_string_equal(why.text, "outer: inner");
	why_set(&why, 0, "%5000d", 1);
	assert_int_equal(strlen(why.text), sizeof(why.text) - 1);
}

static void arena_arrays_are_zeroed_aligned_and_apart(void **state)
{
	struct arena arena = { 0 };
	uint8_t *arrays[250];
	size_t sizes[COUNT_OF(arrays)];

	for (size_t i = 0; i < COUNT_OF(arrays); i++) {
		sizes[i] = random_below(i % 10 ? 100 : 3000);
		arrays[i] = arena_array(&arena, sizes[i], 1);
		assert_non_null(arrays[i]);
		assert_int_equal((uintptr_t)arrays[i] % alignof(max_align_t), 0);
		for (size_t at = 0; at < sizes[i]; at++)
			assert_int_equal(arrays[i][at], 0);
		memset(arrays[i], (int)i + 1, sizes[i]);
	}
	for (size_t i = 0; i < COUNT_OF(arrays); i++)
		for (size_t at = 0; at < sizes[i]; at++)
			assert_int_equal(arrays[i][at], i + 1);
	arena_deinit(&arena);
}

static void an_arena_tells_null_from_empty_and_from_failure(void **state)
{
	struct arena arena = { 0 };

	assert_null(arena_text(&arena, NULL));
	assert_string_equal(arena_text(&arena, ""), "");
	assert_string_equal(arena_copy(&arena, span_of("abcdef", 3)), "abc");
	assert_false(arena.failed);
	assert_null(arena_array(&arena, SIZE_MAX / 8 + 2, 8));
	assert_true(arena.failed);
	arena_deinit(&arena);
}

static void a_list_keeps_its_order_through_moves_and_removals(void **state)
{
	struct list head = LIST_INIT(head), links[5];

	for (size_t i = 0; i < COUNT_OF(links); i++) {
		list_init(&links[i]);
		list_append(&head, &links[i]);
	}
	list_append(&head, &links[0]);
	list_for_each (link, &head)
		if ((link - links) % 2)
			list_remove(link);
	list_remove(&links[1]);

	assert_ptr_equal(list_pop(&head), &links[2]);
	assert_ptr_equal(list_pop(&head), &links[4]);
	assert_ptr_equal(list_pop(&head), &links[0]);
	assert_null(list_pop(&head));
	assert_true(list_empty(&head) && list_empty(&links[0]));
}

struct member {
	char key[48];
	size_t len;
	bool present;
};

static void leave(void *member)
{
	assert_true(((struct member *)member)->present);
	((struct member *)member)->present = false;
}

/* Few members keep the table small, so that runs collide and wrap around its end. */
static void compare_with_an_array(size_t member_count, int rounds)
{
	struct member *members = calloc(member_count, sizeof(*members));
	struct table table = { 0 };
	size_t count = 0, cursor = 0;

	for (size_t i = 1; i < member_count; i++)
		members[i].len = (size_t)sprintf(members[i].key, "%*zu", (int)random_below(40), i);
	while (rounds--) {
		struct member *member = &members[random_below(member_count)];
		struct member copy = *member;
		struct span key = span_of(copy.key, copy.len);

		assert_ptr_equal(table_get(&table, key), member->present ? member : NULL);
		if (member->present) {
			assert_ptr_equal(table_remove(&table, key), member);
		} else {
			assert_null(table_remove(&table, key));
			assert_int_equal(table_add(&table, span_of(member->key, key.len), member),
					 0);
		}
		member->present = !member->present;
		count = member->present ? count + 1 : count - 1;
		assert_int_equal(table.count, count);
	}
	while (table_next(&table, &cursor))
		count--;
	assert_int_equal(count, 0);
	table_deinit(&table, leave);
	for (size_t i = 0; i < member_count; i++)
		assert_false(members[i].present);
	free(members);
}

static void a_table_agrees_with_an_array(void **state)
{
	for (int i = 0; i < 100; i++)
		compare_with_an_array(2 + random_below(14), 300);
	compare_with_an_array(5000, 40000);
}

static void a_table_spreads_keys_that_differ_little(void **state)
{
	static uint64_t keys[20000][3];
	struct table table = { 0 };
	size_t displacement = 0;

	assert_int_equal(table_reserve(&table, COUNT_OF(keys)), 0);
	const struct table_cell *cells = table.cells;
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		keys[i][i % 3] = (i + 1) << 32;
		assert_int_equal(table_add(&table, span_of(keys[i], sizeof(keys[i])), keys[i]), 0);
	}
	assert_ptr_equal(table.cells, cells);
	for (size_t at = 0; at < table.cap; at++)
		if (cells[at].value)
			displacement += (at - cells[at].hash) & (table.cap - 1);
	assert_true(displacement < table.count);
	table_deinit(&table, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buf_keeps_what_it_is_given_as_it_grows),
		cmocka_unit_test(span_find_agrees_with_memmem),
		cmocka_unit_test(a_buf_remembers_a_failure),
		scratch_test(a_file_is_read_up_to_its_limit_exactly),
		cmocka_unit_test(hex_is_lower_case_and_terminated),
		cmocka_unit_test(a_reason_may_quote_itself_and_is_cut_to_fit),
		cmocka_unit_test(arena_arrays_are_zeroed_aligned_and_apart),
		cmocka_unit_test(an_arena_tells_null_from_empty_and_from_failure),
		cmocka_unit_test(a_list_keeps_its_order_through_moves_and_removals),
		cmocka_unit_test(a_table_agrees_with_an_array),
		cmocka_unit_test(a_table_spreads_keys_that_differ_little),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
