#include "daemon/job.h"

#include "compiler/run.h"
#include "daemon/daemon.h"
#include "daemon/label.h"
#include "daemon/prefix/use.h"
#include "daemon/relay.h"
#include "daemon/tier.h"
#include "proto/limits.h"
#include "proto/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* How long a leader's client may take over one answer while others are held up by it. */
#define ANSWER_MS 4000
/* How long to wait for another user's job once it depends on that user's files. */
#define STRANGER_MS 30000
#define LOST_WORKERS_MAX 4
/* A killed worker that was no larger than this is safe for the client to stand in for. */
#define SUSPECT_MEMORY (512 * MIB)

struct job {
	struct channel channel;
	struct worker worker;
	struct daemon *daemon;
	struct ask *leader; /* NULL once the job has ended */
	struct list in_daemon;
	struct list in_slot;
	uint64_t started_ms;
	struct prefix_use prefix;
	bool ordered; /* until then, the client's answers are about prefixes */
	struct relay relay;

	bool channel_closed;
	bool exited;
	int wait_status;
};

static void free_if_finished(struct job *job)
{
	if (job->leader || !job->channel_closed)
		return;
	relay_deinit(&job->relay);
	free(job);
}

/* Returns the leader, which is a leader no more. */
static struct ask *end(struct job *job)
{
	struct ask *leader = job->leader;

	worker_dismiss(&job->worker);
	channel_close(&job->channel);
	prefix_use_deinit(&job->prefix);
	client_withdraw_question(leader->client);
	list_remove(&job->in_daemon);
	list_remove(&job->in_slot);
	job->daemon->queue.running--;
	leader->client->user->running--;
	leader->job = NULL;
	job->leader = NULL;
	slot_wake(leader->slot);
	free_if_finished(job);
	return leader;
}

void job_cancel(struct job *job)
{
	end(job);
}

static const char *compiler_of(const struct job *job)
{
	return compiler_name(compiler_for(&job->leader->request));
}

/*
 * Nothing is stored. If the outcome did not depend on any file, those who waited get it too.
 * Otherwise they compile side by side, rather than each in turn meeting the same time-out.
 */
static void fail(struct job *job, enum failure failure, const char *text)
{
	const struct why *inherited = &job->daemon->inherited_limit;
	struct why why;

	/* Whatever went wrong may have been the prefix's doing. */
	if (job->prefix.chosen && failure != FAILURE_TIMED_OUT) {
		log_debug("compiling again without precompiled headers: %s", text);
		end(job)->plain = true;
		return;
	}
	/* So may a limit that is not the request's, nor its client's: that can compile for itself.
	 */
	if (inherited->text[0] && (failure == FAILURE_MEMORY || failure == FAILURE_CRASHED ||
				   failure == FAILURE_TOOLKIT)) {
		failure = why_set(&why, FAILURE_BUSY,
				  "%s failed in a daemon that was started under %s",
				  compiler_of(job), inherited->text);
		text = why.text;
		log_warn("%s", text);
		job->daemon->hampered = true;
	}

	bool final = failure >= FAILURE_CRASHED;
	bool shared = final && !job->relay.tracer.read_a_file;
	if (final) {
		job->daemon->counters.values[COUNT_WORKER_FAILURES]++;
		log_warn("%s", text);
	}
	struct ask *leader = end(job);
	list_for_each (link, &leader->slot->asks) {
		struct ask *ask = CONTAINER_OF(link, struct ask, in_slot);
		if (ask == leader || !ask->waiting_since_ms || ask->job || ask->made ||
		    ask->difference != leader->difference)
			continue;
		if (shared)
			ask_fail(ask, failure, text);
		else
			ask->solo = true;
	}
	ask_fail(leader, failure, text);
}

static void fail_with_memory_limit(struct job *job, enum failure failure, const char *what)
{
	struct why why;

	why_set(&why, 0, "%s %s; its memory limit is %s (--compile-memory, CUBIND_COMPILE_MEMORY)",
		compiler_of(job), what, format_size(job->daemon->config.compile_memory).text);
	fail(job, failure, why.text);
}

/* The worker has gone without a word. */
static void judge_exit(struct job *job)
{
	int signal = WIFSIGNALED(job->wait_status) ? WTERMSIG(job->wait_status) : 0;
	struct why why;

	if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
		if (++job->leader->lost_workers < LOST_WORKERS_MAX)
			end(job);
		else if (job->worker.peak_memory > SUSPECT_MEMORY)
			fail_with_memory_limit(
				job, FAILURE_MEMORY,
				"keeps being killed, as when the machine runs out of memory");
		else
			fail(job, FAILURE_BUSY, "the daemon's workers keep being killed");
	} else if (signal == SIGSYS) {
		fail(job, FAILURE_UNCACHEABLE, "the compiler made a call that its sandbox forbids");
	} else if (signal) {
		const char *hint = job->leader->request.kind != REQUEST_COMPILE
					   ? ", as it does on damaged input"
				   : signal == SIGSEGV ? ", as it does when deep nesting passes "
							 "the stack limit (ulimit -s)"
						       : "";
		why_set(&why, 0, "crashed with signal %d (%s)%s", signal, strsignal(signal), hint);
		fail_with_memory_limit(job, FAILURE_CRASHED, why.text);
	} else {
		why_set(&why, 0, "crashed, exiting with status %d", WEXITSTATUS(job->wait_status));
		fail_with_memory_limit(job, FAILURE_CRASHED, why.text);
	}
}

static void on_worker_gone(struct worker *worker, int wait_status, const char *broken)
{
	struct job *job = CONTAINER_OF(worker, struct job, worker);

	job->exited = true;
	job->wait_status = wait_status;
	if (broken)
		fail(job, FAILURE_TOOLKIT, broken);
	else if (job->channel_closed)
		judge_exit(job);
}

/* Its last frame and its exit status come by different ways, in either order. */
static void on_closed(struct channel *channel)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);

	job->channel_closed = true;
	if (!job->leader)
		free_if_finished(job);
	else if (job->exited)
		judge_exit(job);
}

/* `status` is from the relay. */
static void fail_if(struct job *job, int status)
{
	if (status == FAILURE_UNCACHEABLE)
		fail(job, status, "the compile depends on a file that cannot be traced");
	else if (status == FAILURE_LIMIT)
		fail(job, status,
		     "the compile looked up more files than the limit of 262144, or 32 MiB of "
		     "paths");
	else if (status == FAILURE_BUSY)
		fail(job, status, "the daemon is out of memory");
	else if (status != 0)
		fail(job, FAILURE_CRASHED, "the worker sent a malformed message");
}

/* Sends the worker its order, once the client has said enough to choose a prefix or none. */
static void order_when_ready(struct job *job)
{
	const struct ask *leader = job->leader;
	struct buf order = { 0 };

	job->ordered = prefix_use_choose(&job->prefix, leader->client);
	if (!job->ordered)
		return;
	size_t frame = field_open(&order, MSG_COMPILE);
	field_put(&order, TAG_DATA, span_of(leader->slot->key, DIGEST_SIZE));
	int image = prefix_use_put_order(&job->prefix, leader, &job->relay, &order);
	field_close(&order, frame);
	if (order.failed)
		fail(job, FAILURE_BUSY, "the daemon is out of memory");
	else if (image < 0)
		channel_send(&job->channel, buf_span(&order), NULL);
	else if (!channel_pass(&job->channel, buf_span(&order), image))
		fail(job, FAILURE_BUSY, "the worker could not be given them");
	buf_deinit(&order);
}

bool job_answered(struct job *job, const struct field *answer)
{
	if (!job->ordered) {
		if (!check_take_answer(&job->prefix.check, job->leader->client, answer))
			return false;
		order_when_ready(job);
		return true;
	}

	int status = relay_answer(&job->relay, answer, job->leader->client, &job->channel);

	if (status >= 0)
		fail_if(job, status);
	return status >= 0;
}

static void take_result(struct job *job, struct span message)
{
	struct ask *leader = job->leader;
	struct slot *slot = leader->slot;
	struct buf label = { 0 };
	struct variant *variant = NULL;
	struct result result;
	struct span encoded;

	if (!fields_find(message, TAG_RESULT, &encoded) || result_decode(&result, encoded) < 0) {
		fail(job, FAILURE_CRASHED, "the worker sent a malformed result");
		return;
	}
	label_write(&label, &leader->request, &result);
	buf_append(&label, leader->label_digests.data, leader->label_digests.len);
	variant_new(&variant, slot->key, buf_span(&label),
		    tracer_trace(&job->relay.tracer, fields_number(message, TAG_OPENED, 1)),
		    encoded);
	buf_deinit(&label);
	if (!variant) {
		fail(job, FAILURE_BUSY, "the daemon is out of memory");
		return;
	}

	leader->made = variant;
	prefix_use_learn(&job->prefix, leader, &job->relay);
	end(job);
	leader->disk_since_ms = 0;
	if (leader->flags & COMPILE_AFRESH)
		return;
	if (slot_add(slot, variant))
		tier_offer(slot->daemon->tier, variant);
	keeper_put(slot, variant, leader->client->user->uid);
}

static void take_failure(struct job *job, struct span message)
{
	uint64_t failure = fields_number(message, TAG_FAILURE, 0);
	const char *text = fields_text(message, TAG_MESSAGE);

	if (failure == FAILURE_MEMORY)
		fail_with_memory_limit(job, FAILURE_MEMORY, "ran out of memory");
	else if (text && (failure == FAILURE_UNCACHEABLE || failure == FAILURE_LIMIT ||
			  failure == FAILURE_BUSY))
		fail(job, (enum failure)failure, text);
	else
		fail(job, FAILURE_CRASHED, "the worker sent a malformed failure");
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);

	if ((job->ordered || type == MSG_FAILURE) && relay_admits(&job->relay, type, len))
		return true;
	fail(job, FAILURE_CRASHED, "the worker sent a message out of turn");
	return false;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);

	if (frame->tag == MSG_RESULT)
		take_result(job, frame->value);
	else if (frame->tag == MSG_FAILURE)
		take_failure(job, frame->value);
	else if (frame->tag == MSG_USED)
		fail_if(job, relay_used(&job->relay, frame->value));
	else
		fail_if(job, relay_question(&job->relay, frame, job->leader->client));
}

void job_start(struct ask *ask)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed };
	struct daemon *daemon = ask->client->daemon;
	struct job *job = must(calloc(1, sizeof(*job)));
	struct why why;
	int fd;

	job->worker.gone = on_worker_gone;
	int failure = worker_hire(daemon, &job->worker, &ask->request, ask->library, &fd, &why);
	if (failure) {
		free(job);
		ask_fail(ask, (enum failure)failure, why.text);
		return;
	}
	job->daemon = daemon;
	job->leader = ask;
	job->started_ms = uv_now(&daemon->loop);
	list_init(&job->in_daemon);
	list_init(&job->in_slot);
	list_append(&daemon->jobs, &job->in_daemon);
	list_append(&ask->slot->jobs, &job->in_slot);
	daemon->queue.running++;
	ask->client->user->running++;
	ask->job = job;
	if (ask->request.kind != REQUEST_LINK_STEP) {
		daemon->counters.values[COUNT_COMPILES]++;
		daemon->counters.values[COUNT_MISSES] += !ask->counted;
	}
	ask->counted = true;

	slot_wake(ask->slot);
	channel_open(&job->channel, &daemon->loop, fd, &ops);
	prefix_use_begin(&job->prefix, ask, job->worker.lineage);
	order_when_ready(job);
}

bool job_may_suit(const struct ask *ask)
{
	uint64_t now = uv_now(&ask->client->daemon->loop);
	bool weary = ask->waiting_since_ms && now - ask->waiting_since_ms > STRANGER_MS;

	list_for_each (link, &ask->slot->jobs) {
		const struct job *job = CONTAINER_OF(link, struct job, in_slot);
		bool stranger = job->leader->client->user != ask->client->user;
		if (job->leader->difference == ask->difference &&
		    !(weary && stranger && job->relay.tracer.read_a_file))
			return true;
	}
	return false;
}

static bool holds_others_up(const struct job *job)
{
	const struct list *asks = &job->leader->slot->asks;

	return asks->next != asks->prev || !list_empty(&job->daemon->queue.users);
}

void job_tick_all(struct daemon *daemon)
{
	uint64_t now = uv_now(&daemon->loop), limit = daemon->config.compile_timeout;
	struct why why;

	list_for_each (link, &daemon->jobs) {
		struct job *job = CONTAINER_OF(link, struct job, in_daemon);
		struct client *client = job->leader->client;
		bool stalled = client->awaited && now - client->asked_ms > ANSWER_MS;
		/* Loading the compiler from a cold disk is not the compile's time, and has its own
		 * limit. */
		if (!worker_has_started(&job->worker))
			job->started_ms = now;
		bool late = now - job->started_ms > limit;

		/* The client, if it comes back to life, asks again. */
		if (stalled && (late || holds_others_up(job))) {
			client_close(client);
		} else if (late) {
			why_set(&why, 0,
				"%s timed out: it ran past the time limit of %g s "
				"(--compile-timeout, "
				"CUBIND_COMPILE_TIMEOUT)",
				compiler_of(job), (double)limit / 1000);
			fail(job, FAILURE_TIMED_OUT, why.text);
		}
	}
}
