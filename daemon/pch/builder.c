#include "daemon/pch/builder.h"

#include "daemon/util/log.h"
#include "daemon/pch/typedefs.h"
#include "proto/worker.h"
#include "proto/limits.h"
#include "proto/result.h"
#include "proto/util/units.h"

#include <stdlib.h>
#include <string.h>

struct maker {
	struct channel channel;
	struct worker worker;
	struct relay relay;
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

static void end_run(struct maker *maker)
{
	worker_dismiss(&maker->worker);
	channel_close(&maker->channel);
}

static void end(struct maker *maker)
{
	if (!maker->prefix)
		return;
	end_run(maker);
	prefix_unref(maker->prefix);
	maker->prefix = NULL;
	maker->prefixes->maker = NULL;
}

static void refuse(struct maker *maker, const char *why)
{
	if (!maker->prefix)
		return;
	log_debug("no precompiled headers for %s: %s",
		  maker->submission->request.name ? maker->submission->request.name : "a program",
		  why);
	mark_set(maker->prefixes, maker->mark, MARK_REFUSED);
	end(maker);
}

static void go_on_to(struct maker *maker, enum cut_form run)
{
	maker->run = run;
	maker->between_runs = true;
	end_run(maker);
}

static bool probe_may_be_misled(const struct maker *maker)
{
	struct span text;

	for (size_t cursor = 0; snapshot_next(&maker->snapshot, &cursor, &text);)
		if (typedefs_tested_by(maker->cut.lead, text))
			return true;
	for (size_t i = 0; i < maker->submission->request.item_count; i++)
		if (typedefs_tested_by(maker->cut.lead, maker->submission->request.items[i].data))
			return true;
	return false;
}

static void judge_probe(struct maker *maker, struct span message)
{
	struct result result;
	struct span encoded;

	if (!fields_find(message, TAG_RESULT, &encoded) || result_decode(&result, encoded) < 0 ||
	    result.status != 0 || probe_may_be_misled(maker)) {
		refuse(maker, "they may depend on a typedef before them");
		return;
	}
	typedefs_put_names(maker->cut.lead, &maker->prefix->hoistable);
	go_on_to(maker, CUT_PREFIX);
}

static void take_image(struct maker *maker, struct span message)
{
	struct prefix *prefix = maker->prefix;
	struct span trace =
		tracer_trace(&maker->relay.tracer, fields_number(message, TAG_OPENED, 1));

	if (maker->relay.bytes_traced + request_header_bytes(&maker->submission->request) <
	    PREFIX_COSTLY_BYTES) {
		refuse(maker, "there is little to save");
		return;
	}
	buf_append(&prefix->trace_bytes, trace.data, trace.len);
	if (prefix->trace_bytes.failed ||
	    trace_decode(&prefix->trace, buf_span(&prefix->trace_bytes)) < 0 ||
	    prefix_seal(prefix, fields_number(message, JOB_TAG_IMAGE_SIZE, 0)) < 0) {
		refuse(maker, "they could not be sealed");
		return;
	}
	prefix->sizes = must(calloc(prefix->trace.count + 1, sizeof(*prefix->sizes)));
	for (size_t i = 0; i < prefix->trace.count; i++)
		prefix->sizes[i] =
			snapshot_stamp(&maker->snapshot, prefix->trace.steps[i].path)->size;
	go_on_to(maker, CUT_WHOLE);
}

static void judge_trial(struct maker *maker, struct span message)
{
	struct span result;

	fields_find(message, TAG_RESULT, &result);
	if (!result_equal(result, blob_span(maker->plain->result))) {
		refuse(maker, "they change the result or the log");
		return;
	}
	log_debug("precompiled headers: %s", format_size(maker->prefix->image_size).text);
	maker->prefixes->counters->values[COUNT_PREFIX_BUILDS]++;
	prefix_keep(maker->prefix);
	end(maker);
}

static int answer(struct maker *maker, const struct field *question)
{
	struct buf frame = { 0 };
	struct field answered;
	int r = relay_question(&maker->relay, question, NULL);

	if (r != 0)
		return r;
	snapshot_answer(&maker->snapshot, question, &frame);
	struct reader reader = reader_of(buf_span(&frame));
	r = !frame.failed && field_next(&reader, &answered)
		    ? relay_answer(&maker->relay, &answered, NULL, &maker->channel)
		    : FAILURE_BUSY;
	buf_deinit(&frame);
	return r;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct maker *maker = CONTAINER_OF(channel, struct maker, channel);
	const char *text = fields_text(frame->value, TAG_MESSAGE);

	if (frame->tag == MSG_FAILURE)
		refuse(maker, text && *text ? text : "there is not enough memory");
	else if (frame->tag == MSG_RESULT && maker->run == CUT_PROBE)
		judge_probe(maker, frame->value);
	else if (frame->tag == MSG_RESULT && maker->run == CUT_WHOLE)
		judge_trial(maker, frame->value);
	else if (frame->tag == MSG_RESULT)
		take_image(maker, frame->value);
	else if (frame->tag == MSG_USED ? relay_used(&maker->relay, frame->value)
					: answer(maker, frame))
		refuse(maker, "they need a file that the plain compile did not");
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	return relay_admits(&CONTAINER_OF(channel, struct maker, channel)->relay, type, len);
}

/* Its socket closes too, after whatever it has said. */
static void on_worker_gone(struct worker *worker, int wait_status, const char *broken)
{
	(void)worker;
	(void)wait_status;
	(void)broken;
}

static void send_order(struct maker *maker)
{
	const struct prefix *prefix = maker->prefix;
	struct buf order = { 0 };

	size_t frame = field_open(&order, MSG_COMPILE);
	field_put(&order, TAG_DATA, span_of(maker->plain->key, DIGEST_SIZE));
	cut_put_order(&maker->cut, &maker->submission->request, maker->run, &order);
	if (maker->run != CUT_PROBE)
		prefix_put_order(prefix, &order);

	size_t opened = field_open(&order, JOB_TAG_INHERITED);
	for (size_t i = 0; i < prefix->trace.count; i++) {
		const struct trace_step *step = &prefix->trace.steps[i];
		relay_inherit(&maker->relay, step, snapshot_stamp(&maker->snapshot, step->path),
			      prefix->sizes[i], &order);
	}
	field_close(&order, opened);
	field_close(&order, frame);
	if (order.failed || !channel_pass(&maker->channel, buf_span(&order),
					  maker->run == CUT_PROBE ? -1 : prefix->image))
		channel_close(&maker->channel);
	buf_deinit(&order);
}

static void on_closed(struct channel *channel);

static bool start_run(struct maker *maker)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed };
	struct prefix *prefix = maker->prefix;
	struct why why;
	int fd;

	maker->between_runs = false;
	maker->worker.gone = on_worker_gone;
	if (worker_hire(maker->prefixes->templates, &maker->worker, &maker->submission->request,
			maker->submission->library, &fd, &why))
		return false;
	channel_open(&maker->channel, maker->prefixes->loop, fd, &ops);
	if (maker->run == CUT_WHOLE && prefix->lineage != maker->worker.lineage) {
		end(maker);
	} else {
		prefix->lineage = maker->worker.lineage;
		send_order(maker);
	}
	return true;
}

static void maker_free(struct maker *maker)
{
	end(maker);
	snapshot_deinit(&maker->snapshot);
	submission_unref(maker->submission);
	variant_unref(maker->plain);
	free(maker);
}

static void on_closed(struct channel *channel)
{
	struct maker *maker = CONTAINER_OF(channel, struct maker, channel);

	relay_deinit(&maker->relay);
	maker->relay = (struct relay){ 0 };
	if (!maker->between_runs)
		refuse(maker, "the worker died");
	if (!maker->prefix || !start_run(maker))
		maker_free(maker);
}

void maker_start(struct prefixes *prefixes, struct submission *submission, struct variant *plain,
		 const struct cut *cut, uint64_t mark, struct snapshot *snapshot)
{
	struct maker *maker = must(malloc(sizeof(*maker)));

	*maker = (struct maker){ .channel.closing = true,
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
	if (maker->prefix)
		prefixes->maker = maker;
	if (!maker->prefix || !start_run(maker))
		maker_free(maker);
}

void maker_tick(struct prefixes *prefixes)
{
	struct maker *maker = prefixes->maker;

	if (maker && uv_now(prefixes->loop) - maker->started_ms > prefixes->config->compile_timeout)
		refuse(maker, "they took too long");
}

void maker_cancel(struct prefixes *prefixes)
{
	if (prefixes->maker)
		end(prefixes->maker);
}
