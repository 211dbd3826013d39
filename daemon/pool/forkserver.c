#include "daemon/pool/forkserver.h"

#include "proto/worker.h"
#include "proto/fdpass.h"
#include "daemon/util/alloc.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define UNUSED_MS 120000
#define LOADING_MS 60000
#define FORKSERVERS_KEPT 8

/* A worker that has been asked for, and has no job yet. */
struct fork {
	uint64_t serial; /* 0 if there is none */
	int fd;
};

struct forkserver {
	uv_process_t process;
	uv_poll_t poll;
	int fd;
	int open_handles;
	struct list link; /* empty once it is retired */
	struct list workers;
	struct fork spare;
	struct forkservers *owner;
	enum self_test self_test;
	uint64_t self_test_serial;
	char id[COMPILER_ID_SIZE];
	bool ready;
	uint64_t used_ms; /* until it is ready: when it was started */
	char library[];
};

static void on_handle_closed(uv_handle_t *handle)
{
	struct forkserver *parent = handle->data;

	if (--parent->open_handles == 0)
		free(parent);
}

static void report_gone(struct worker *worker, int wait_status, const char *broken)
{
	list_remove(&worker->link);
	worker->parent = NULL;
	worker->gone(worker, wait_status, broken);
}

static void drop_spare(struct forkserver *parent)
{
	if (parent->spare.serial)
		close(parent->spare.fd);
	parent->spare.serial = 0;
}

/* Its workers die with it. Their jobs are tried again, unless the compiler is `broken`. */
static void retire(struct forkserver *parent, const char *broken)
{
	if (list_empty(&parent->link))
		return;
	list_remove(&parent->link);
	uv_close((uv_handle_t *)&parent->poll, on_handle_closed);
	close(parent->fd);
	drop_spare(parent);
	/* on_exited closes the process's handle: closing it now would leave a zombie. */
	if (uv_is_active((uv_handle_t *)&parent->process))
		uv_kill(-parent->process.pid, SIGKILL);
	for (struct list *link; (link = list_pop(&parent->workers));)
		report_gone(CONTAINER_OF(link, struct worker, link), SIGKILL, broken);
}

static void end_self_test(struct forkserver *parent, bool passed)
{
	parent->self_test = passed ? SELF_TEST_PASSED : SELF_TEST_FAILED;
	if (!passed)
		log_warn("compiles with %s cannot be paused, so each parses its own headers",
			 parent->library);
	list_for_each (link, &parent->workers) {
		struct worker *worker = CONTAINER_OF(link, struct worker, link);
		if (worker->tested)
			worker->tested(worker);
	}
}

/* Returns false once there is no more to read. */
static bool take_report(struct forkserver *parent)
{
	struct control report;

	if (list_empty(&parent->link))
		return false;
	ssize_t got = recv(parent->fd, &report, sizeof(report), MSG_DONTWAIT);
	/* Said once if it left orders unread; its own last words may still follow. */
	if (got < 0 && errno == ECONNRESET)
		return true;
	if (got != sizeof(report)) {
		if (got >= 0 || errno != EAGAIN)
			uv_poll_stop(&parent->poll);
		return false;
	}
	report.text[sizeof(report.text) - 1] = 0;
	parent->ready |= report.op == CONTROL_READY;
	if (report.op == CONTROL_BROKEN) {
		log_warn("%s", report.text);
		retire(parent, report.text);
	}
	if (report.op == CONTROL_EXITED && report.job == parent->spare.serial)
		drop_spare(parent);
	if (report.op == CONTROL_EXITED && report.job == parent->self_test_serial)
		end_self_test(parent, report.status == 0);
	list_for_each (link, &parent->workers) {
		struct worker *worker = CONTAINER_OF(link, struct worker, link);
		if (report.op == CONTROL_EXITED && worker->serial == report.job) {
			worker->peak_memory = report.peak_memory;
			report_gone(worker, report.status, NULL);
			break;
		}
	}
	return true;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
	(void)status;
	(void)events;
	while (take_report(poll->data))
		;
}

static void on_exited(uv_process_t *process, int64_t status, int signal)
{
	struct forkserver *parent = process->data;
	bool killed = signal == SIGKILL || signal == SIGTERM;

	(void)status;
	while (take_report(parent))
		;
	retire(parent,
	       parent->ready || killed ? NULL : "the worker died while loading the compiler");
	uv_close((uv_handle_t *)process, on_handle_closed);
}

static int spawn(struct forkservers *forkservers, struct forkserver *parent,
		 const struct compiler *compiler, int fd)
{
	char memory[24];
	const char *argv[] = { forkservers->program,
			       compiler->name,
			       parent->library,
			       parent->id,
			       memory,
			       forkservers->sandbox ? "sandbox" : "no-sandbox",
			       NULL };
	/* The compilers read a score of variables, so they get none of ours. */
	const char *environment[] = { "TZ=UTC0", NULL, NULL };
	uv_stdio_container_t stdio[CONTROL_FD + 1] = {
		[STDERR_FILENO] = { .flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO },
		[CONTROL_FD] = { .flags = UV_INHERIT_FD, .data.fd = fd },
	};
	uv_process_options_t options = { .exit_cb = on_exited,
					 .file = forkservers->executable,
					 .args = (char **)argv,
					 .env = (char **)environment,
					 .flags = UV_PROCESS_DETACHED,
					 .stdio_count = COUNT_OF(stdio),
					 .stdio = stdio };

	for (char **entry = environ; *entry; entry++)
		if (text_starts_with(*entry, "LD_LIBRARY_PATH="))
			environment[1] = *entry;
	snprintf(memory, sizeof(memory), "%" PRIu64, forkservers->config->compile_memory);
	return uv_spawn(forkservers->loop, &parent->process, &options);
}

static int forkserver_new(struct forkserver **out, struct forkservers *forkservers,
			  const struct request *request, const char *library)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	struct forkserver *parent = must(calloc(1, sizeof(*parent) + strlen(library) + 1));
	parent->process.data = parent->poll.data = parent;
	parent->fd = ends[0];
	parent->owner = forkservers;
	stpcpy(parent->library, library);
	parent->used_ms = uv_now(forkservers->loop);
	snprintf(parent->id, sizeof(parent->id), "%s", request->compiler);
	list_init(&parent->link);
	list_init(&parent->workers);

	int r = spawn(forkservers, parent, compiler_for(request->kind), ends[1]);
	close(ends[1]);
	parent->open_handles = r < 0 ? 1 : 2;
	if (r < 0) {
		close(ends[0]);
		uv_close((uv_handle_t *)&parent->process, on_handle_closed);
		return r;
	}
	must_succeed(uv_poll_init(forkservers->loop, &parent->poll, parent->fd));
	must_succeed(uv_poll_start(&parent->poll, UV_READABLE, on_readable));
	*out = parent;
	return 0;
}

/* If it takes no orders it is dead or stuck; its exit has its jobs tried again. */
static void send_order(struct forkserver *parent, struct control order, int fd)
{
	if (fdpass_send(parent->fd, span_of(&order, sizeof(order)), fd) != sizeof(order))
		uv_process_kill(&parent->process, SIGKILL);
}

static int order_fork(struct fork *fork, struct forkserver *parent, enum control_op op)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*fork = (struct fork){ ++parent->owner->serial, ends[0] };
	send_order(parent, (struct control){ .op = op, .job = fork->serial }, ends[1]);
	close(ends[1]);
	return 0;
}

/* Takes the spare if there is one, and has the next prepared while this one compiles. */
static int take_fork(struct fork *fork, struct forkserver *parent)
{
	*fork = parent->spare;
	parent->spare.serial = 0;
	int r = fork->serial ? 0 : order_fork(fork, parent, CONTROL_RUN);
	if (r == 0 && !(parent->owner->config->without & SPEEDUP_SPARE))
		order_fork(&parent->spare, parent, CONTROL_SPARE);
	return r;
}

static struct forkserver *find_forkserver(struct forkservers *forkservers,
					  const struct request *request, const char *library)
{
	struct forkserver *oldest_unused = NULL;
	size_t count = 0;

	list_for_each (link, &forkservers->all) {
		struct forkserver *each = CONTAINER_OF(link, struct forkserver, link);
		if (!strcmp(each->id, request->compiler) && !strcmp(each->library, library))
			return each;
		if (!oldest_unused && list_empty(&each->workers))
			oldest_unused = each;
		count++;
	}
	if (count >= FORKSERVERS_KEPT && oldest_unused)
		retire(oldest_unused, NULL);
	return NULL;
}

static void add_worker(struct forkserver *parent, struct worker *worker, uint64_t serial)
{
	worker->parent = parent;
	worker->serial = serial;
	list_init(&worker->link);
	list_append(&parent->workers, &worker->link);
}

int worker_acquire(struct forkservers *forkservers, struct worker *worker,
		   const struct request *request, const char *library, int *fd, struct why *why)
{
	struct fork fork = { 0 };

	library = forkservers_library_for(forkservers, request, library, why);
	if (!library)
		return FAILURE_TOOLKIT;

	struct forkserver *parent = find_forkserver(forkservers, request, library);
	int r = parent ? 0 : forkserver_new(&parent, forkservers, request, library);
	if (parent) {
		list_append(&forkservers->all, &parent->link);
		r = take_fork(&fork, parent);
	}
	if (r != 0 || !parent)
		return why_set(why, FAILURE_BUSY, "the daemon cannot start a worker: %s",
			       strerror(-r));

	add_worker(parent, worker, fork.serial);
	if (parent->ready)
		parent->used_ms = uv_now(forkservers->loop);
	*fd = fork.fd;
	return 0;
}

void worker_kill(struct worker *worker)
{
	struct forkserver *parent = worker->parent;

	if (!parent)
		return;
	if (!list_empty(&parent->link))
		send_order(parent, (struct control){ .op = CONTROL_KILL, .job = worker->serial },
			   -1);
	list_remove(&worker->link);
	worker->parent = NULL;
}

int worker_fork(struct worker *fork, const struct worker *paused, struct channel *channel)
{
	static const uint32_t order[] = { JOB_FORK, 0 };
	struct forkserver *parent = paused->parent;
	int ends[2];

	if (!parent || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	bool sent = channel_pass(channel, span_of(order, sizeof(order)), ends[1]);
	close(ends[1]);
	if (!sent) {
		close(ends[0]);
		return -1;
	}
	add_worker(parent, fork, ++parent->owner->serial);
	return ends[0];
}

void worker_adopt(struct worker *fork, uint64_t pid)
{
	struct control order = { .op = CONTROL_ADOPT, .status = (int32_t)pid, .job = fork->serial };

	if (fork->parent)
		send_order(fork->parent, order, -1);
}

enum self_test worker_self_test(struct worker *worker)
{
	struct forkserver *parent = worker->parent;

	if (parent && parent->self_test == SELF_TEST_NOT_RUN) {
		parent->self_test = SELF_TEST_RUNNING;
		parent->self_test_serial = ++parent->owner->serial;
		send_order(parent,
			   (struct control){ .op = CONTROL_SELF_TEST,
					     .job = parent->self_test_serial },
			   -1);
	}
	return parent ? parent->self_test : SELF_TEST_FAILED;
}

bool worker_has_started(const struct worker *worker)
{
	return !worker->parent || worker->parent->ready;
}

void forkservers_tick(struct forkservers *forkservers)
{
	uint64_t now = uv_now(forkservers->loop);

	list_for_each (link, &forkservers->all) {
		struct forkserver *parent = CONTAINER_OF(link, struct forkserver, link);
		if (parent->ready && !list_empty(&parent->workers))
			parent->used_ms = now;
		if (!parent->ready && now - parent->used_ms > LOADING_MS)
			retire(parent, "the worker did not load its compiler in time");
		else if (now - parent->used_ms > UNUSED_MS)
			retire(parent, NULL);
	}
}

void forkservers_close(struct forkservers *forkservers)
{
	list_for_each (link, &forkservers->all)
		retire(CONTAINER_OF(link, struct forkserver, link), NULL);
}
