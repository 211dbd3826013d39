/* cubinctl prewarm */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/push.h"
#include "client/cli/cmd/selection.h"
#include "client/cli/util/progress.h"
#include "client/record/replay.h"
#include "client/cli/cmd/replay_args.h"
#include "proto/util/clock.h"

#include <inttypes.h>
#include <string.h>

#define CAUSE_LINES 12

struct prewarm {
	struct replay replay;
	struct progress bar;
	struct push push; /* what this node had, and the remote may lack */
	size_t built;
	size_t present;
	size_t failed;
	struct why failed_step; /* the latest; or empty */
};

static void name_call(struct buf *text, const struct request *request)
{
	if (request_type(request)->has_source)
		buf_append_text(text, request->name ? request->name : "a source without a name");
	else
		buf_printf(text, "a %s", request_type(request)->links ? "link" : "compile");
	for (size_t i = 0; !request_type(request)->has_source && i < request->item_count && i < 3;
	     i++)
		if (request->items[i].name)
			buf_printf(text, "%s%s", i ? ", " : " of ", request->items[i].name);
}

static void list_failure(const struct replay_outcome *outcome)
{
	struct span rest = buf_span(&outcome->cause);
	SCOPED(buf) text = { 0 };

	if (outcome->call)
		name_call(&text, &outcome->call->request);
	else
		buf_printf(&text, "what %s made of %s", outcome->recorded->compiler,
			   outcome->recorded->input);
	buf_printf(&text, "%s%s:", outcome->arch.text[0] ? " for " : "", outcome->arch.text);

	for (int lines = 0; rest.len && lines < CAUSE_LINES;) {
		const uint8_t *end = memchr(rest.data, '\n', rest.len);
		size_t len = end ? (size_t)(end - rest.data) : rest.len;
		if (len)
			buf_printf(&text, "\n    %.*s", (int)len, (const char *)rest.data);
		lines += len > 0;
		rest = end ? span_of(end + 1, rest.len - len - 1) : span_of(NULL, 0);
	}
	cli_fail("cannot build %s%s", buf_text(&text) ? buf_text(&text) : "a request",
		 rest.len ? "\n    ..." : "");
}

/* One that cannot be made here may have come by a bundle. */
static bool count_if_present(struct prewarm *prewarm, const struct record_entry *entry)
{
	if (!selection_has(entry))
		return false;
	prewarm->present++;
	push_add(&prewarm->push, entry->name);
	return true;
}

static void count_failure(struct prewarm *prewarm, const struct replay_outcome *outcome)
{
	if (outcome->recorded && !outcome->is_retargeted && !prewarm->replay.toolkit &&
	    count_if_present(prewarm, outcome->recorded))
		return;
	progress_erase(&prewarm->bar);
	list_failure(outcome);
	prewarm->failed++;
}

static bool report(struct replay *replay, const struct replay_outcome *outcome,
		   const struct replay_progress *progress)
{
	struct prewarm *prewarm = CONTAINER_OF(replay, struct prewarm, replay);
	/* A step belongs to its link, which nearly always fails with it. */
	size_t counts =
		outcome && !(outcome->call && request_type(&outcome->call->request)->is_step);

	if (outcome && outcome->end != REPLAY_SERVED && !counts) {
		why_set(&prewarm->failed_step, 0, "%.*s", (int)outcome->cause.len,
			(const char *)outcome->cause.data);
	} else if (outcome && outcome->end != REPLAY_SERVED) {
		count_failure(prewarm, outcome);
	} else if (outcome && outcome->origin == ORIGIN_COMPILED) {
		prewarm->built += counts;
	} else if (outcome) {
		prewarm->present += counts;
		if (outcome->origin == ORIGIN_CACHE || outcome->origin == ORIGIN_BUNDLE)
			push_add(&prewarm->push, span_of(outcome->entry, sizeof(outcome->entry)));
	}
	if (outcome && outcome->warning.len) {
		progress_erase(&prewarm->bar);
		cli_fail("warning: %.*s", (int)outcome->warning.len,
			 (const char *)outcome->warning.data);
	}
	progress_show(&prewarm->bar, progress->done, progress->total,
		      (double)progress->work_done / (double)progress->work_total);
	return true;
}

/* Those of adapters, and those that an earlier release recorded without their commands. */
static void count_client_made(struct prewarm *prewarm, const struct record *record)
{
	for (size_t i = 0; i < record->entry_count; i++) {
		const struct record_entry *entry = &record->entries[i];
		if (entry->command || count_if_present(prewarm, entry) || entry->is_optional)
			continue;
		prewarm->failed++;
		cli_fail("cannot build what %s made of %s; only its program can, and `cubinctl "
			 "export` then takes it",
			 entry->compiler, entry->input);
	}
}

/* The cache is warm whatever comes of this; and most daemons have no remote. */
static void refill_remote(struct push *push)
{
	if (push->names.count && push_run(push) == 0 && push->failed)
		cli_fail("warning: %" PRIu64 " could not be uploaded to the remote: %s",
			 push->failed, push->trouble.text);
	if (push->uploaded)
		printf("%" PRIu64 " uploaded, which the remote lacked\n", push->uploaded);
}

static int replay_all(struct prewarm *prewarm, const struct record *records, size_t count)
{
	uint64_t started = monotonic_us();
	struct why why;

	for (size_t i = 0; i < count; i++) {
		prewarm->replay.record = &records[i];
		count_client_made(prewarm, &records[i]);
		progress_init(&prewarm->bar);
		int r = replay_run(&prewarm->replay, &why);
		progress_erase(&prewarm->bar);
		if (r < 0)
			return cli_fail("%s", why.text);
	}
	if (!prewarm->failed && prewarm->failed_step.text[0]) {
		cli_fail("cannot build a step of a link: %s", prewarm->failed_step.text);
		prewarm->failed++;
	}
	printf("%zu built, %zu already cached, %zu failed, in %.1f s\n", prewarm->built,
	       prewarm->present, prewarm->failed, (double)(monotonic_us() - started) / 1e6);
	refill_remote(&prewarm->push);
	return prewarm->failed ? CLI_FAILED : CLI_DONE;
}

static int run_prewarm(int argc, char **argv)
{
	struct prewarm prewarm = { .replay.report = report };
	SCOPED(replay_choice) choice = { 0 };
	int status = CLI_DONE;
	const struct cli_flag flags[] = {
		{ "arch", CLI_CALL, .target = &choice, replay_choose_archs },
		{ "toolkit", CLI_CALL, .target = &choice, replay_choose_toolkit },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	if (optind == argc)
		status = cli_usage_error("a record is missing");
	for (int i = optind; status == CLI_DONE && i < argc; i++)
		status = replay_choose_record(&choice, argv[i]);
	if (status == CLI_DONE) {
		prewarm.replay.archs = choice.archs;
		prewarm.replay.arch_count = choice.arch_count;
		prewarm.replay.toolkit = choice.toolkit;
		status = replay_all(&prewarm, choice.records, choice.record_count);
	}
	arena_deinit(&prewarm.push.arena);
	return status;
}

const struct cli_command cli_prewarm = {
	.name = "prewarm",
	.usage = "RECORD... [--arch A[,A...]] [--toolkit DIR]",
	.summary = "Build what a record asks for, without a GPU or the program",
	.help = "A record comes from `cubinctl run --record`. What cannot be built is listed with\n"
		"its cause, and the status is then 1. Other programs' misses go first. What is\n"
		"already cached is uploaded, if the daemon's remote lacks it.\n\n"
		"Recorded runs of nvcc and other programs are run again, if you or root own the\n"
		"record. They write only to a scratch directory in $TMPDIR.\n\n"
		"  --arch A[,A...]    the GPUs to build for; the default is the recorded archs\n"
		"  --toolkit DIR      build with this toolkit and its headers, in place of the\n"
		"                     recorded one\n"
		"\nExample: cubinctl prewarm app.record --arch sm_90,sm_100\n",
	.run = run_prewarm,
};
