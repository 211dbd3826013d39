#include "compiler/run.h"

#include "compiler/release.h"
#include "proto/limits.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <string.h>

static void put_padding(const struct run *run)
{
	static const uint8_t zeros[RESULT_ALIGN];
	size_t at = run->out->len - run->start + (size_t)2 * FIELD_HEADER_SIZE;

	field_put(run->out, RESULT_TAG_PADDING, span_of(zeros, -at % RESULT_ALIGN));
}

int run_put_part(const struct run *run, enum result_part part)
{
	const struct part_getter *getter = &run->loaded->parts[part];
	size_t size = 0, start = run->out->len;

	if (!getter->size || !getter->copy)
		return 0;
	int status = getter->size(run->handle, &size);
	if (status == 0) {
		if (size > LIMIT_RESULT)
			return -EFBIG;
		put_padding(run);
		size_t opened = field_open(run->out, RESULT_TAG_PART + part);
		uint8_t *bytes = buf_reserve(run->out, size + 1);
		if (!bytes)
			return -ENOMEM;
		memset(bytes, 0, size + 1);
		if (size)
			status = getter->copy(run->handle, bytes);
		run->out->len += size + 1;
		field_close(run->out, opened);
	}
	if (status != 0) {
		run->out->len = start;
		field_put_number(run->out, RESULT_TAG_PART_STATUS + part, (uint64_t)status);
	}
	return 0;
}

int run_put_parts(const struct run *run, enum result_part last)
{
	int r = 0;

	for (enum result_part part = 0; run->handle && r == 0 && part <= last; part++)
		r = run_put_part(run, part);
	return r;
}

void run_without_own_cache(struct run *run)
{
	if (RELEASE(run->loaded->major, run->loaded->minor) < RELEASE(12, 9))
		return;
	*--run->options = "-no-cache";
	run->option_count++;
}

int compiler_run(const struct loaded_compiler *loaded, const struct request *request,
		 struct buf *out)
{
	struct run run = { .loaded = loaded, .request = request, .out = out, .start = out->len };
	const char **options = arena_array(&run.arena, request->option_count + 2, sizeof(*options));
	uint64_t started = monotonic_us();

	if (!options)
		return -ENOMEM;
	for (run.options = options + 1; run.option_count < request->option_count;
	     run.option_count++)
		run.options[run.option_count] = request->options[run.option_count];
	int r = loaded->compiler->run(&run);
	field_put_number(out, RESULT_TAG_STATUS, (uint64_t)run.status);
	field_put_number(out, RESULT_TAG_MICROS, monotonic_us() - started);
	field_put_number(out, RESULT_TAG_RELEASE, (uint64_t)RELEASE(loaded->major, loaded->minor));

	if (run.handle)
		loaded->destroy(&run.handle);
	arena_deinit(&run.arena);
	if (r == 0 && out->failed)
		return -ENOMEM;
	return r == 0 && out->len - run.start > LIMIT_RESULT ? -EFBIG : r;
}
