#include "daemon/pch/builder.h"

#include "daemon/util/log.h"
#include "daemon/pch/typedefs.h"
#include "proto/worker.h"
#include "proto/result.h"
#include "proto/util/units.h"
#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>

struct builder {
	struct channel channel;
	struct worker worker;
	struct file_proxy proxy;
	struct prefixes *prefixes;
	uint64_t started_ms;
	uint64_t mark;
	struct prefix *prefix; /* NULL once all is over; sealed for the trial */
	enum cut_form run;
	bool between_runs;

	struct snapshot snapshot;
	struct submission *submission;
	struct cut cut;
	struct variant *plain;
};

static void end_run(struct builder *builder)
{
	worker_kill(&builder->worker);
	channel_close(&builder->channel);
}

static void end(struct builder *builder)
{
	if (!builder->prefix)
		return;
	end_run(builder);
	prefix_unref(builder->prefix);
	builder->prefix = NULL;
	builder->prefixes->builder = NULL;
}

static void refuse(struct builder *builder, const char *why)
{
	if (!builder->prefix)
		return;
	log_debug("no precompiled headers for %s: %s",
		  builder->submission->request.name ? builder->submission->request.name
						    : "a program",
		  why);
	mark_set(builder->prefixes, builder->mark, MARK_REFUSED);
	end(builder);
}

static void go_on_to(struct builder *builder, enum cut_form run)
{
	builder->run = run;
	builder->between_runs = true;
	end_run(builder);
}

static bool probe_may_be_misled(const struct builder *builder)
{
	struct span text;

	for (size_t cursor = 0; snapshot_next(&builder->snapshot, &cursor, &text);)
		if (typedefs_tested_by(builder->cut.lead, text))
			return true;
	for (size_t i = 0; i < builder->submission->request.item_count; i++)
		if (typedefs_tested_by(builder->cut.lead,
				       builder->submission->request.items[i].data))
			return true;
	return false;
}

static void judge_probe(struct builder *builder, struct span message)
{
	struct result result;
	struct span encoded;

	if (!fields_find(message, TAG_RESULT, &encoded) || result_decode(&result, encoded) < 0 ||
	    result.status != 0 || probe_may_be_misled(builder)) {
		refuse(builder, "they may depend on a typedef before them");
		return;
	}
	typedefs_put_names(builder->cut.lead, &builder->prefix->hoistable);
	go_on_to(builder, CUT_PREFIX);
}

static void take_image(struct builder *builder, struct span message)
{
	struct prefix *prefix = builder->prefix;
	struct span trace =
		trace_writer_trace(&builder->proxy.writer, fields_number(message, TAG_OPENED, 1));

	if (builder->proxy.bytes_traced + request_header_bytes(&builder->submission->request) <
	    PREFIX_COSTLY_BYTES) {
		refuse(builder, "there is little to save");
		return;
	}
	buf_append(&prefix->trace_bytes, trace.data, trace.len);
	if (prefix->trace_bytes.failed ||
	    trace_decode(&prefix->trace, buf_span(&prefix->trace_bytes)) < 0 ||
	    prefix_seal(prefix, fields_number(message, JOB_TAG_IMAGE_SIZE, 0)) < 0) {
		refuse(builder, "they could not be sealed");
		return;
	}
	prefix->sizes = must(calloc(prefix->trace.count + 1, sizeof(*prefix->sizes)));
	for (size_t i = 0; i < prefix->trace.count; i++)
		prefix->sizes[i] =
			snapshot_stamp(&builder->snapshot, prefix->trace.steps[i].path)->size;
	go_on_to(builder, CUT_WHOLE);
}

static void judge_trial(struct builder *builder, struct span message)
{
	struct span result;

	fields_find(message, TAG_RESULT, &result);
	if (!result_equal(result, blob_span(builder->plain->result))) {
		refuse(builder, "they change the result or the log");
		return;
	}
	log_debug("precompiled headers: %s", format_size(builder->prefix->image_size).text);
	builder->prefixes->counters->values[COUNT_PREFIX_BUILDS]++;
	prefix_keep(builder->prefix);
	end(builder);
}

static int answer(struct builder *builder, const struct field *question)
{
	struct buf frame = { 0 };
	struct field answered;
	int r = file_proxy_question(&builder->proxy, question, NULL);

	if (r != 0)
		return r;
	snapshot_answer(&builder->snapshot, question, &frame);
	struct reader reader = reader_of(buf_span(&frame));
	r = !frame.failed && field_next(&reader, &answered)
		    ? file_proxy_answer(&builder->proxy, &answered, NULL, &builder->channel)
		    : FAILURE_BUSY;
	buf_deinit(&frame);
	return r;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct builder *builder = CONTAINER_OF(channel, struct builder, channel);
	const char *text = fields_text(frame->value, TAG_MESSAGE);

	if (frame->tag == MSG_FAILURE)
		refuse(builder, text && *text ? text : "there is not enough memory");
	else if (frame->tag == MSG_RESULT && builder->run == CUT_PROBE)
		judge_probe(builder, frame->value);
	else if (frame->tag == MSG_RESULT && builder->run == CUT_WHOLE)
		judge_trial(builder, frame->value);
	else if (frame->tag == MSG_RESULT)
		take_image(builder, frame->value);
	else if (frame->tag == MSG_USED ? file_proxy_used(&builder->proxy, frame->value)
					: answer(builder, frame))
		refuse(builder, "they need a file that the plain compile did not");
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	return file_proxy_admits(&CONTAINER_OF(channel, struct builder, channel)->proxy, type, len);
}

/* Its socket closes too, after whatever it has said. */
static void on_worker_gone(struct worker *worker, int wait_status, const char *broken)
{
	(void)worker;
	(void)wait_status;
	(void)broken;
}

static void send_order(struct builder *builder)
{
	const struct prefix *prefix = builder->prefix;
	struct buf order = { 0 };

	size_t frame = field_open(&order, MSG_COMPILE);
	field_put(&order, TAG_DATA, span_of(builder->plain->key, DIGEST_SIZE));
	cut_put_order(&builder->cut, &builder->submission->request, builder->run, &order);
	if (builder->run != CUT_PROBE)
		prefix_put_order(prefix, &order);

	size_t opened = field_open(&order, JOB_TAG_INHERITED);
	for (size_t i = 0; i < prefix->trace.count; i++) {
		const struct trace_step *step = &prefix->trace.steps[i];
		file_proxy_inherit(&builder->proxy, step,
				   snapshot_stamp(&builder->snapshot, step->path), prefix->sizes[i],
				   &order);
	}
	field_close(&order, opened);
	field_close(&order, frame);
	if (order.failed || !channel_pass(&builder->channel, buf_span(&order),
					  builder->run == CUT_PROBE ? -1 : prefix->image))
		channel_close(&builder->channel);
	buf_deinit(&order);
}

static void on_closed(struct channel *channel);

static bool start_run(struct builder *builder)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed };
	struct prefix *prefix = builder->prefix;
	struct why why;
	int fd;

	builder->between_runs = false;
	builder->worker.gone = on_worker_gone;
	if (worker_acquire(builder->prefixes->forkservers, &builder->worker,
			   &builder->submission->request, builder->submission->library, &fd, &why))
		return false;
	channel_open(&builder->channel, builder->prefixes->loop, fd, &ops);
	if (builder->run == CUT_WHOLE && prefix->server_id != builder->worker.server_id) {
		end(builder);
	} else {
		prefix->server_id = builder->worker.server_id;
		send_order(builder);
	}
	return true;
}

static void builder_free(struct builder *builder)
{
	end(builder);
	snapshot_deinit(&builder->snapshot);
	submission_unref(builder->submission);
	variant_unref(builder->plain);
	free(builder);
}

static void on_closed(struct channel *channel)
{
	struct builder *builder = CONTAINER_OF(channel, struct builder, channel);

	file_proxy_deinit(&builder->proxy);
	builder->proxy = (struct file_proxy){ 0 };
	if (!builder->between_runs)
		refuse(builder, "the worker died");
	if (!builder->prefix || !start_run(builder))
		builder_free(builder);
}

void builder_start(struct prefixes *prefixes, struct submission *submission, struct variant *plain,
		   const struct cut *cut, uint64_t mark, struct snapshot *snapshot)
{
	struct builder *builder = must(malloc(sizeof(*builder)));

	*builder = (struct builder){ .channel.closing = true,
				     .prefixes = prefixes,
				     .started_ms = uv_now(prefixes->loop),
				     .mark = mark,
				     .prefix = prefix_new(prefixes, cut->digest),
				     .snapshot = *snapshot,
				     .submission = submission_ref(submission),
				     .cut = *cut,
				     .run = cut->hoists ? CUT_PROBE : CUT_PREFIX,
				     .plain = variant_ref(plain) };
	*snapshot = (struct snapshot){ 0 };
	mark_set(prefixes, mark, MARK_NONE);
	if (builder->prefix)
		prefixes->builder = builder;
	if (!builder->prefix || !start_run(builder))
		builder_free(builder);
}

void builder_tick(struct prefixes *prefixes)
{
	struct builder *builder = prefixes->builder;

	if (builder &&
	    uv_now(prefixes->loop) - builder->started_ms > prefixes->config->compile_timeout)
		refuse(builder, "they took too long");
}

void builder_cancel(struct prefixes *prefixes)
{
	if (prefixes->builder)
		end(prefixes->builder);
}
