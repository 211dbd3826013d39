#include "compiler/run.h"

#include "compiler/release.h"
#include "proto/limits.h"
#include "proto/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* One run of a compiler. */
struct run {
	const struct compiler *compiler;
	const struct request *request;
	const char **options;
	size_t option_count;
	void *handle;
	int status;
	struct buf *out;
	size_t start; /* of the result, in `out` */
};

static void put_padding(const struct run *run)
{
	static const uint8_t zeros[RESULT_ALIGN];
	size_t at = run->out->len - run->start + (size_t)2 * FIELD_HEADER_SIZE;

	field_put(run->out, RESULT_TAG_PADDING, span_of(zeros, -at % RESULT_ALIGN));
}

static int put_part(const struct run *run, enum result_part part)
{
	const struct part_getter *getter = &run->compiler->parts[part];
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

/* The logs come first: asking nvJitLink for an output that it lacks adds to them. */
static int put_parts(const struct run *run, enum result_part last)
{
	int r = 0;

	for (enum result_part part = 0; run->handle && r == 0 && part <= last; part++)
		r = put_part(run, part);
	return r;
}

bool compiler_list_archs(const struct compiler *compiler, struct buf *out)
{
	int archs[128], count = 0;

	if (compiler->nvrtc.arch_count(&count) != 0 || count > (int)COUNT_OF(archs) ||
	    compiler->nvrtc.archs(archs) != 0)
		return false;
	for (int i = 0; i < count; i++)
		buf_printf(out, "%s%d", i ? " " : "", archs[i]);
	return true;
}

static void put_archs(const struct run *run)
{
	struct buf archs = { 0 };

	if (compiler_list_archs(run->compiler, &archs))
		field_put_terminated(run->out, RESULT_TAG_ARCHS, buf_span(&archs));
	run->out->failed |= archs.failed;
	buf_deinit(&archs);
}

static void put_lowered_names(const struct run *run)
{
	for (size_t i = 0; run->handle && i < run->request->name_count; i++) {
		const char *expression = run->request->names[i];
		const char *lowered = NULL;
		if (run->compiler->nvrtc.lowered_name(run->handle, expression, &lowered) == 0 &&
		    lowered)
			field_put_text(run->out, RESULT_TAG_LOWERED, lowered);
		else
			field_put(run->out, RESULT_TAG_LOWERED, span_of(NULL, 0));
	}
}

static int run_nvrtc(struct run *run)
{
	const struct request *request = run->request;
	const struct compiler *compiler = run->compiler;
	size_t count = request->item_count;
	const char **texts = calloc(2 * count + 1, sizeof(*texts));

	if (!texts)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		texts[i] = (const char *)request->items[i].data.data;
		texts[count + i] = request->items[i].name;
	}
	run->status = compiler->nvrtc.create(&run->handle, request->source, request->name,
					     (int)count, texts, texts + count);
	free(texts);
	for (size_t i = 0; run->status == 0 && i < request->name_count; i++)
		run->status = compiler->nvrtc.add_name(run->handle, request->names[i]);
	if (run->status == 0)
		run->status =
			compiler->nvrtc.compile(run->handle, (int)run->option_count, run->options);

	int r = put_parts(run, PART_COUNT - 1);
	put_lowered_names(run);
	if (run->status == NVRTC_STATUS_INVALID_OPTION)
		put_archs(run);
	return r;
}

/*
 * nvJitLink reads PTX past the size given, up to a NUL, and may use an input until the link is
 * complete. So each is given as an aligned copy with a NUL after it, which `copies` keeps.
 */
static int link_inputs(struct run *run, char **copies, uint32_t *steps)
{
	const struct request *request = run->request;

	for (size_t i = 0; run->status == 0 && i < request->item_count; i++) {
		const struct request_item *input = &request->items[i];
		copies[i] = calloc(input->data.len + 1, 1);
		if (!copies[i])
			return -ENOMEM;
		memcpy(copies[i], input->data.data, input->data.len);
		run->status = run->compiler->nvjitlink.add(run->handle, (int)input->type, copies[i],
							   input->data.len, input->name);
		*steps += run->status == 0;
	}
	if (run->status == 0 && request->kind == REQUEST_LINK) {
		run->status = run->compiler->nvjitlink.complete(run->handle);
		*steps += run->status == 0;
	}
	return 0;
}

static int run_nvjitlink(struct run *run, char **copies)
{
	run->status = run->compiler->nvjitlink.create(&run->handle, (uint32_t)run->option_count,
						      run->options);
	uint32_t steps = run->status == 0;
	int r = link_inputs(run, copies, &steps);
	if (r < 0)
		return r;

	bool linked = run->status == 0 && run->request->kind == REQUEST_LINK;
	field_put_number(run->out, RESULT_TAG_STEPS, steps);
	return put_parts(run, linked ? PART_COUNT - 1 : PART_INFO_LOG);
}

int compiler_run(const struct compiler *compiler, const struct request *request, struct buf *out)
{
	struct run run = {
		.compiler = compiler, .request = request, .out = out, .start = out->len
	};
	char **copies = calloc(request->item_count + 1, sizeof(*copies));
	uint64_t started = monotonic_us();
	int release = RELEASE(compiler->major, compiler->minor), r = -ENOMEM;

	run.options = calloc(request->option_count + 2, sizeof(*run.options));
	if (run.options && copies) {
		if (release >= 1209)
			run.options[run.option_count++] = "-no-cache";
		for (size_t i = 0; i < request->option_count; i++)
			run.options[run.option_count++] = request->options[i];
		r = compiler->kind == COMPILER_NVRTC ? run_nvrtc(&run)
						     : run_nvjitlink(&run, copies);
	}
	field_put_number(out, RESULT_TAG_STATUS, (uint64_t)run.status);
	field_put_number(out, RESULT_TAG_MICROS, monotonic_us() - started);
	field_put_number(out, RESULT_TAG_RELEASE, (uint64_t)release);

	if (run.handle)
		compiler->destroy(&run.handle);
	for (size_t i = 0; copies && i < request->item_count; i++)
		free(copies[i]);
	free(copies);
	free(run.options);
	if (r == 0 && out->failed)
		return -ENOMEM;
	return r == 0 && out->len - run.start > LIMIT_RESULT ? -EFBIG : r;
}
