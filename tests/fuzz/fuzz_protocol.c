/* Every decoder of the wire format, on the same bytes. What one accepts must encode again. */
#include "proto/message.h"
#include "proto/request.h"
#include "proto/result.h"
#include "proto/row.h"
#include "proto/trace.h"
#include "tests/fuzz/fuzz.h"

static void try_request(struct span bytes)
{
	struct buf once = { 0 }, twice = { 0 };
	struct request request;
	struct why why;

	if (request_decode(&request, bytes, &why) < 0)
		return;
	for (size_t i = 0; i < request.item_count; i++) {
		struct span data = request.items[i].data;
		assert(lies_within(data, bytes) && data.data[data.len] == 0);
	}
	request_encode(&request, &once);
	request_deinit(&request);

	int r = request_decode(&request, buf_span(&once), &why);
	assert(r == 0);
	request_encode(&request, &twice);
	assert(span_equal(buf_span(&once), buf_span(&twice)));
	request_deinit(&request);
	buf_deinit(&once);
	buf_deinit(&twice);
}

static void try_result(struct span bytes)
{
	struct result result;
	const char *names[4];

	if (result_decode(&result, bytes) < 0)
		return;
	for (const struct span *part = result.parts; part < result.parts + PART_COUNT; part++)
		assert(part->data[part->len] == 0 && (!part->len || lies_within(*part, bytes)));
	assert(!result.archs || lies_within(span_with_nul(result.archs), bytes));
	result_lowered_names(&result, names, COUNT_OF(names));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert(!names[i] || lies_within(span_with_nul(names[i]), bytes));
}

static void try_trace(struct span bytes)
{
	struct buf again = { 0 };
	struct trace trace;

	if (trace_decode(&trace, bytes) < 0)
		return;
	for (size_t i = 0; i < trace.count; i++) {
		assert(trace.steps[i].same_as <= i);
		trace_put_step(&again, &trace.steps[i]);
	}
	assert(span_equal(buf_span(&again), bytes));
	trace_deinit(&trace);
	buf_deinit(&again);
}

static void try_reply(struct span bytes)
{
	struct reader reply = reader_of(bytes);
	struct span row;
	struct cell cell;

	while (row_next(&reply, &row)) {
		for (struct reader cells = reader_of(row); row_next_cell(&cells, &cell);) {
			assert(lies_within(span_with_nul(cell.name), row));
			assert(!cell.text || lies_within(span_with_nul(cell.text), row));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = span_of(data, size), contents;
	struct stamp stamp;

	try_request(bytes);
	try_result(bytes);
	try_trace(bytes);
	try_reply(bytes);
	if (stamp_split(bytes, &stamp, &contents))
		assert(lies_within(contents, bytes));
	return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* Writes `bytes` with one field added or changed, perhaps a nested one, and all lengths right. */
static void mutate_fields(struct buf *out, struct span bytes, unsigned *seed)
{
	struct reader reader = reader_of(bytes);
	struct field field;
	bool changed = false;

	while (field_next(&reader, &field)) {
		size_t opened = field_open(out, field.tag);
		if (!changed && rand_r(seed) % 6 == 0) {
			mutate_fields(out, field.value, seed);
			changed = true;
		} else {
			buf_append(out, field.value.data, field.value.len);
		}
		field_close(out, opened);
	}
	if (changed)
		return;

	uint32_t tag = (uint32_t)rand_r(seed) % (rand_r(seed) % 4 ? 9 : 64);
	if (rand_r(seed) % 3)
		field_put_text(out, tag, "text");
	else
		field_put_number(out, tag, (uint64_t)rand_r(seed) % 4);
}

/* Changes to bytes alone seldom keep the lengths right, and so would not get past the codec. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
	struct buf out = { 0 };

	if (rand_r(&seed) % 2)
		return LLVMFuzzerMutate(data, size, room);
	mutate_fields(&out, span_of(data, size), &seed);
	size = out.len < room ? out.len : room;
	memcpy(data, out.data, size);
	buf_deinit(&out);
	return size;
}
