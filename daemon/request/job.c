#include "daemon/request/job.h"

#include <assert.h>
#include "daemon/entry/label.h"
#include "daemon/trace/file_proxy.h"
#include "proto/limits.h"
#include "proto/worker.h"
#include "proto/util/units.h"
#include "daemon/util/alloc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* How long a job's client may take over one answer while others are held up by it. */
#define ANSWER_MS 4000
/* How long to wait for another user's job once it depends on that user's files. */
#define STRANGER_MS 30000
/* A prefix that takes longer than this to fork has been stopped. */
#define FORK_MS 4000
#define LOST_WORKERS_MAX 4
/* A killed worker that was no larger than this is safe for the client to stand in for. */
#define SUSPECT_MEMORY (512 * MIB)

/* A job goes through these in order, and may end from any. */
enum job_state {
	JOB_CHOOSING, /* there is no worker yet, and the client's answers are about prefixes */
	JOB_FORKING, /* a prefix has been told to fork the worker */
	JOB_RUNNING, /* the worker has its order */
	JOB_WAITING, /* it has paused before the self-test has ended, and then runs again */
	JOB_ENDED, /* it is freed once its socket has closed */
};

struct job {
	enum job_state state;
	struct jobs *jobs;
	struct job_spec *spec; /* NULL once it has ended */
	struct channel channel;
	struct worker worker;
	struct list in_jobs;
	struct list in_slot;
	uint64_t started_ms;

	struct staged staged;
	struct file_proxy proxy;

	/* The worker's last frame and its exit status come by different ways, in either order. */
	bool channel_closed;
	bool exited;
	int wait_status;
};

static void assert_live(const struct job *job)
{
	assert(job->state != JOB_ENDED && job->spec->job == job);
	assert(!list_empty(&job->in_jobs) && !list_empty(&job->in_slot));
	/* A question of the worker's is open exactly while the client owes its answer. */
	assert(job->state != JOB_RUNNING || !job->proxy.question == !job->spec->client->awaited);
}

static void free_if_finished(struct job *job)
{
	if (job->state != JOB_ENDED || !job->channel_closed)
		return;
	file_proxy_deinit(&job->proxy);
	free(job);
}

void job_cancel(struct job *job)
{
	struct job_spec *spec = job->spec;

	assert_live(job);
	worker_kill(&job->worker);
	if (!job->channel_closed)
		channel_close(&job->channel);
	staged_deinit(&job->staged);
	connection_withdraw_question(spec->client);
	list_remove(&job->in_jobs);
	list_remove(&job->in_slot);
	scheduler_note_end(job->jobs->scheduler, spec->client->user);
	spec->job = NULL;
	job->spec = NULL;
	job->state = JOB_ENDED;
	slot_wake(spec->slot);
	free_if_finished(job);
}

static void end(struct job *job, struct job_outcome outcome)
{
	struct job_spec *spec = job->spec;

	outcome.read_a_file = job->proxy.writer.read_a_file;
	job_cancel(job);
	spec->ended(spec, &outcome);
}

static const char *title_of(const struct job *job)
{
	return compiler_for(job->spec->submission->request.kind)->title;
}

static void repeat(struct job *job, const char *why)
{
	log_debug("compiling again, as %s", why);
	job->spec->repeating = job->spec->started != 0;
	end(job, (struct job_outcome){ 0 });
}

static void give_up_on_prefix(struct job *job)
{
	prefix_drop(job->staged.choice.chosen->prefix);
	repeat(job, "a prefix did not fork");
}

static void fail(struct job *job, enum failure failure, const char *text)
{
	struct forkservers *forkservers = job->jobs->forkservers;
	struct why why;

	/* Whatever went wrong may have come of staging. */
	if (job->staged.plan.count && failure != FAILURE_TIMED_OUT && failure != FAILURE_TOOLKIT) {
		staged_restrict(&job->staged, (int)failure);
		repeat(job, text);
		return;
	}
	/* Or of a limit which the client does not have; it can compile for itself. */
	if (forkservers->inherited_limit.text[0] &&
	    (failure == FAILURE_MEMORY || failure == FAILURE_CRASHED ||
	     failure == FAILURE_TOOLKIT)) {
		failure = why_set(&why, FAILURE_BUSY,
				  "%s failed in a daemon that was started under %s", title_of(job),
				  forkservers->inherited_limit.text);
		text = why.text;
		log_warn("%s", text);
		forkservers->hampered = true;
	}
	if (failure >= FAILURE_CRASHED) {
		job->spec->client->owner->counters->values[COUNT_WORKER_FAILURES]++;
		log_warn("%s", text);
	}
	end(job, (struct job_outcome){ .failure = failure, .text = text });
}

static void fail_with_memory_limit(struct job *job, enum failure failure, const char *what)
{
	struct why why;

	why_set(&why, 0, "%s %s; its memory limit is %s (--compile-memory, CUBIND_COMPILE_MEMORY)",
		title_of(job), what,
		format_size(job->jobs->forkservers->config->compile_memory).text);
	fail(job, failure, why.text);
}

/* The worker has gone without a word. */
static void judge_exit(struct job *job)
{
	int signal = WIFSIGNALED(job->wait_status) ? WTERMSIG(job->wait_status) : 0;
	struct why why;

	if (!signal && WEXITSTATUS(job->wait_status) == WORKER_ABORTED)
		signal = SIGABRT;
	if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
		if (++job->spec->lost_workers < LOST_WORKERS_MAX)
			end(job, (struct job_outcome){ 0 });
		else if (job->worker.peak_memory > SUSPECT_MEMORY)
			fail_with_memory_limit(
				job, FAILURE_MEMORY,
				"keeps being killed, as when the machine runs out of memory");
		else
			fail(job, FAILURE_BUSY, "the daemon's workers keep being killed");
	} else if (signal == SIGSYS) {
		fail(job, FAILURE_UNCACHEABLE, "the compiler made a call that its sandbox forbids");
	} else if (signal) {
		const char *hint = compiler_for(job->spec->submission->request.kind)->crash_hint;
		why_set(&why, 0, "crashed with signal %d (%s)%s%s", signal, strsignal(signal),
			hint ? ", as it does " : "", hint ? hint : "");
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

static void on_closed(struct channel *channel)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);

	job->channel_closed = true;
	if (job->state == JOB_ENDED)
		free_if_finished(job);
	else if (job->state == JOB_FORKING)
		give_up_on_prefix(job);
	else if (job->exited)
		judge_exit(job);
}

/* `status` is from the file proxy. */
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

/* Sends the worker the whole request, or its next stage. */
static void send_order(struct job *job)
{
	const struct submission *submission = job->spec->submission;
	SCOPED(buf) order = { 0 };

	job->state = JOB_RUNNING;
	if (job->staged.plan.count) {
		plan_put_order(&job->staged.plan, job->staged.given++, submission->key, &order);
	} else {
		size_t frame = field_open(&order, MSG_COMPILE);
		field_put(&order, TAG_DATA, span_of(submission->key, DIGEST_SIZE));
		field_put(&order, TAG_REQUEST, submission->encoded);
		field_close(&order, frame);
	}
	if (order.failed)
		fail(job, FAILURE_BUSY, "the daemon is out of memory");
	else
		channel_send(&job->channel, buf_span(&order), NULL);
}

static void resume_if_tested(struct worker *worker)
{
	struct job *job = CONTAINER_OF(worker, struct job, worker);

	if (job->state != JOB_WAITING || worker_self_test(worker) == SELF_TEST_RUNNING)
		return;
	if (worker_self_test(worker) == SELF_TEST_FAILED) {
		repeat(job, "the self-test did not pass");
		return;
	}
	staged_keep(&job->staged, &job->proxy, worker, &job->channel);
	send_order(job);
}

static void take_pause(struct job *job, struct span message)
{
	if (job->state == JOB_FORKING) {
		worker_adopt(&job->worker, fields_number(message, JOB_TAG_PID, 0));
		send_order(job);
	} else if (file_proxy_pause(&job->proxy)) {
		job->state = JOB_WAITING;
		resume_if_tested(&job->worker);
	} else {
		fail_if(job, FAILURE_LIMIT);
	}
}

static void start_when_chosen(struct job *job);

bool job_answered(struct job *job, const struct field *answer)
{
	struct job_spec *spec = job->spec;
	const char *cwd = spec->cwd ? NULL : fields_text(answer->value, TAG_CWD);

	if (cwd && strlen(cwd) < LIMIT_PATH)
		spec->cwd = blob_new(span_of(cwd, strlen(cwd) + 1));
	if (job->state == JOB_CHOOSING) {
		if (!check_take_answer(&job->staged.choice.check, spec->client, answer))
			return false;
		start_when_chosen(job);
		return true;
	}

	int status = file_proxy_answer(&job->proxy, answer, spec->client, &job->channel);
	if (status >= 0)
		fail_if(job, status);
	return status >= 0;
}

static void take_result(struct job *job, struct span message)
{
	struct job_spec *spec = job->spec;
	SCOPED(buf) label = { 0 };
	struct variant *made = NULL;
	struct result result;
	struct span encoded;

	if (!fields_find(message, TAG_RESULT, &encoded) || result_decode(&result, encoded) < 0) {
		fail(job, FAILURE_CRASHED, "the worker sent a malformed result");
		return;
	}
	if (!staged_accept(&job->staged, &result)) {
		fail(job, (enum failure)DOUBT_OTHER,
		     "the result may depend on lines that were added or moved");
		return;
	}
	label_write(&label, &spec->submission->request, &result);
	buf_append(&label, spec->label_digests.data, spec->label_digests.len);
	variant_new(&made, spec->submission->key, PRINCIPAL_ANYONE, buf_span(&label),
		    trace_writer_trace(&job->proxy.writer, fields_number(message, TAG_OPENED, 1)),
		    encoded);
	if (made)
		end(job, (struct job_outcome){ .made = made });
	else
		fail(job, FAILURE_BUSY, "the daemon is out of memory");
}

static void take_failure(struct job *job, struct span message)
{
	uint64_t failure = fields_number(message, TAG_FAILURE, 0);
	const char *text = fields_text(message, TAG_MESSAGE);

	if (failure == FAILURE_MEMORY)
		fail_with_memory_limit(job, FAILURE_MEMORY, "ran out of memory");
	else if (text &&
		 (failure == FAILURE_UNCACHEABLE || failure == FAILURE_LIMIT ||
		  failure == FAILURE_BUSY ||
		  (job->staged.plan.count && (failure == DOUBT_NAME || failure == DOUBT_OTHER))))
		fail(job, (enum failure)failure, text);
	else
		fail(job, FAILURE_CRASHED, "the worker sent a malformed failure");
}

static bool on_admit(struct channel *channel, uint32_t type, size_t len)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);
	bool pauses = type == JOB_PAUSED && staged_is_unfinished(&job->staged);

	/* A pause comes in turn when a question would. */
	if ((job->state == JOB_RUNNING || type == MSG_FAILURE ||
	     (job->state == JOB_FORKING && pauses)) &&
	    file_proxy_admits(&job->proxy, pauses ? MSG_USED : type, len))
		return true;
	fail(job, FAILURE_CRASHED, "the worker sent a message out of turn");
	return false;
}

static void on_frame(struct channel *channel, const struct field *frame)
{
	struct job *job = CONTAINER_OF(channel, struct job, channel);

	assert_live(job);
	if (frame->tag == MSG_RESULT)
		take_result(job, frame->value);
	else if (frame->tag == MSG_FAILURE)
		take_failure(job, frame->value);
	else if (frame->tag == JOB_PAUSED)
		take_pause(job, frame->value);
	else if (frame->tag == MSG_USED)
		fail_if(job, file_proxy_used(&job->proxy, frame->value));
	else
		fail_if(job, file_proxy_question(&job->proxy, frame, job->spec->client));
}

static void count_start(struct job_spec *spec)
{
	const struct submission *submission = spec->submission;
	struct counters *counters = spec->client->owner->counters;

	if (!request_type(&submission->request)->is_step && !spec->repeating) {
		counters->values[COUNT_COMPILES]++;
		if (!spec->started && !(submission->flags & (COMPILE_AFRESH | COMPILE_AHEAD)))
			counters_count(counters, COUNT_MISSES, &submission->request);
	}
	spec->repeating = false;
	spec->started++;
}

/* Gets a worker, once the client has said enough to choose a prefix or none. */
static void start_when_chosen(struct job *job)
{
	static const struct channel_ops ops = { on_admit, on_frame, on_closed, NULL };
	const struct submission *submission = job->spec->submission;
	struct forkservers *forkservers = job->jobs->forkservers;
	struct staged *staged = &job->staged;
	int fd = -1, failure = 0;
	struct why why;

	if (!prefix_choice_choose(&staged->choice, job->spec->client, &job->proxy))
		return;
	if (staged->choice.chosen)
		fd = staged_fork(staged, &job->worker);
	else
		failure = worker_acquire(forkservers, &job->worker, &submission->request,
					 submission->library, &fd, &why);
	if (failure) {
		end(job,
		    (struct job_outcome){ .failure = (enum failure)failure, .text = why.text });
		return;
	}
	if (fd < 0) {
		give_up_on_prefix(job);
		return;
	}
	count_start(job->spec);
	job->state = JOB_FORKING;
	job->started_ms = uv_now(forkservers->loop);
	job->channel_closed = false;
	channel_open(&job->channel, forkservers->loop, fd, &ops);
	if (staged->choice.chosen)
		return;
	if (staged->plan.count && worker_self_test(&job->worker) == SELF_TEST_FAILED)
		staged_deinit(staged);
	send_order(job);
}

void job_start(struct jobs *jobs, struct job_spec *spec)
{
	struct job *job = must(calloc(1, sizeof(*job)));

	assert(!spec->job);
	job->jobs = jobs;
	job->spec = spec;
	job->worker = (struct worker){ .gone = on_worker_gone, .tested = resume_if_tested };
	job->channel_closed = true;
	job->started_ms = uv_now(jobs->forkservers->loop);
	list_init(&job->in_jobs);
	list_init(&job->in_slot);
	list_append(&jobs->all, &job->in_jobs);
	list_append(&spec->slot->jobs, &job->in_slot);
	scheduler_note_start(jobs->scheduler, spec->client->user);
	spec->job = job;
	slot_wake(spec->slot);

	staged_begin(&job->staged, jobs->prefixes, &spec->staging, &spec->submission->request,
		     (uint64_t)spec->submission->from.id);
	start_when_chosen(job);
}

bool job_may_suit(const struct job_spec *spec, uint64_t waited_ms)
{
	list_for_each (link, &spec->slot->jobs) {
		const struct job *job = CONTAINER_OF(link, struct job, in_slot);
		bool stranger = job->spec->client->user != spec->client->user;
		if (job->spec->difference == spec->difference &&
		    !(waited_ms > STRANGER_MS && stranger && job->proxy.writer.read_a_file))
			return true;
	}
	return false;
}

static bool is_unawaited(const struct job *job)
{
	list_for_each (link, &job->spec->slot->waiters)
		if (!CONTAINER_OF(link, struct waiter, in_slot)->is_ahead)
			return false;
	return true;
}

size_t jobs_count_unawaited(const struct jobs *jobs)
{
	size_t count = 0;

	list_for_each (link, &jobs->all)
		count += is_unawaited(CONTAINER_OF(link, struct job, in_jobs));
	return count;
}

bool jobs_preempt(struct jobs *jobs)
{
	for (struct list *link = jobs->all.prev; link != &jobs->all; link = link->prev) {
		if (is_unawaited(CONTAINER_OF(link, struct job, in_jobs))) {
			repeat(CONTAINER_OF(link, struct job, in_jobs),
			       "a request needs its worker");
			return true;
		}
	}
	return false;
}

static bool holds_others_up(const struct job *job)
{
	const struct list *waiters = &job->spec->slot->waiters;

	return waiters->next != waiters->prev || job->jobs->scheduler->queued;
}

void jobs_tick(struct jobs *jobs)
{
	uint64_t now = uv_now(jobs->forkservers->loop),
		 limit = jobs->forkservers->config->compile_timeout;
	struct why why;

	list_for_each (link, &jobs->all) {
		struct job *job = CONTAINER_OF(link, struct job, in_jobs);
		struct connection *client = job->spec->client;
		bool stalled = client->awaited && now - client->asked_ms > ANSWER_MS;
		/* Loading the compiler is not the compile's time, and has its own limit. */
		if (!worker_has_started(&job->worker))
			job->started_ms = now;
		bool late = now - job->started_ms > limit;

		/* The client, if it comes back to life, asks again. */
		if (stalled && (late || holds_others_up(job))) {
			connection_close(client);
		} else if (job->state == JOB_FORKING && now - job->started_ms > FORK_MS) {
			give_up_on_prefix(job);
		} else if (late) {
			why_set(&why, 0,
				"%s timed out: it ran past the time limit of %g s "
				"(--compile-timeout, CUBIND_COMPILE_TIMEOUT)",
				title_of(job), (double)limit / 1000);
			fail(job, FAILURE_TIMED_OUT, why.text);
		}
	}
}
