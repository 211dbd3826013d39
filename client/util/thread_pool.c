#include "client/util/thread_pool.h"

#include "client/util/process.h"
#include "proto/util/clock.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* NVRTC recurses deeply when it has to run here. Untouched pages cost nothing. */
#define STACK_SIZE ((size_t)64 << 20)
#define THREADS_MAX 256

/* All under process_lock. */
static struct list queue = LIST_INIT(queue);
static struct list detached = LIST_INIT(detached);
/* Tasks that repeat a detached one. They wait for it here, without a thread or a connection. */
static struct list repeats = LIST_INIT(repeats);
static long thread_count;
static unsigned generation;

/* The threads did not come along. A task that the child asks about is queued anew. */
static void reset_in_child(void)
{
	list_init(&queue);
	list_init(&detached);
	list_init(&repeats);
	thread_count = 0;
	generation++;
}

static void destroy(struct task *task)
{
	if (task->event_fd >= 0)
		close(task->event_fd);
	sem_destroy(&task->finished);
	task->destroy(task);
}

static bool is_overdue(const struct task *task)
{
	return task->deadline_us && monotonic_us() >= task->deadline_us;
}

/* A task that was submitted with a deadline has a timer for its descriptor. 0 stops it. */
static void set_timer(const struct task *task, uint64_t at_us)
{
	struct itimerspec when = { .it_value = { (time_t)(at_us / 1000000),
						 (long)(at_us % 1000000) * 1000 } };

	if (task->event_fd >= 0)
		timerfd_settime(task->event_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void signal_done(const struct task *task)
{
	if (task->timed)
		set_timer(task, 1);
	else if (task->event_fd >= 0)
		eventfd_write(task->event_fd, 1);
}

static bool repeats_detached(const struct task *task)
{
	list_for_each (link, &detached)
		if (CONTAINER_OF(link, struct task, in_detached)->identity == task->identity)
			return true;
	return false;
}

static void queue_repeats_of(const struct task *done)
{
	list_for_each (link, &repeats)
		if (CONTAINER_OF(link, struct task, link)->identity == done->identity)
			list_append(queue.next, link);
}

/* Called with the lock, which it gives up meanwhile. */
static void run_task(struct task *task)
{
	list_remove(&task->link);
	task->state = TASK_RUNNING;
	process_unlock();
	task->run(task);
	process_lock();
	task->state = TASK_DONE;
	if (task->released) {
		list_remove(&task->in_detached);
		queue_repeats_of(task);
		destroy(task);
		return;
	}
	signal_done(task);
	sem_post(&task->finished);
}

static void *work(void *unused)
{
	process_lock();
	for (struct list *link; (link = list_pop(&queue));)
		run_task(CONTAINER_OF(link, struct task, link));
	thread_count--;
	process_unlock();
	return unused;
}

static bool start_thread(void)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&thread, &attributes, work, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return error == 0;
}

void pool_submit(struct task *task)
{
	static struct fork_reset reset = { .run = reset_in_child };
	/* A hit with a deadline must not wait behind misses. */
	long limit = task->deadline_us ? THREADS_MAX : 2 * sysconf(_SC_NPROCESSORS_ONLN) + 4;

	sem_init(&task->finished, 0, 0);
	list_init(&task->link);
	list_init(&task->in_detached);
	task->timed = task->deadline_us != 0;
	task->event_fd = -1;
	task->state = TASK_QUEUED;

	process_lock();
	process_on_fork(&reset);
	task->generation = generation;
	bool waits = task->timed && repeats_detached(task);
	list_append(waits ? &repeats : task->timed ? queue.next : &queue, &task->link);
	list_for_each (link, &detached)
		limit++;
	bool wanted = !waits && thread_count < limit && thread_count < THREADS_MAX;
	thread_count += wanted;
	process_unlock();
	if (wanted && !start_thread())
		work(NULL);
}

/* Takes the lock, having first restarted a task that a fork left without its thread. */
static void lock_task(struct task *task)
{
	process_lock();
	if (task->generation == generation || task->state == TASK_DONE)
		return;
	process_unlock();
	if (task->event_fd >= 0)
		close(task->event_fd);
	pool_submit(task);
	process_lock();
}

bool pool_is_done(struct task *task)
{
	lock_task(task);
	bool done = task->state == TASK_DONE || is_overdue(task);
	process_unlock();
	return done;
}

int pool_event_fd(struct task *task)
{
	lock_task(task);
	int fd = task->event_fd;
	process_unlock();
	if (fd >= 0 || process_short_of_fds())
		return fd;

	process_lock();
	if (task->event_fd < 0) {
		task->event_fd = process_keep_fd(
			task->timed ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)
				    : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
		if (task->state == TASK_DONE)
			signal_done(task);
		else if (task->timed)
			set_timer(task, task->deadline_us);
	}
	fd = task->event_fd;
	process_unlock();
	return fd;
}

/* sem_clockwait needs glibc 2.30. The caller checks the time again. */
static void wait_until(struct task *task, uint64_t deadline_us)
{
	uint64_t now = monotonic_us();
	int64_t until = wall_clock_us() + (int64_t)(deadline_us > now ? deadline_us - now : 0);

	if (deadline_us)
		sem_timedwait(&task->finished,
			      &(struct timespec){ until / 1000000, until % 1000000 * 1000 });
	else
		sem_wait(&task->finished);
}

bool pool_wait(struct task *task)
{
	lock_task(task);
	if (task->state == TASK_QUEUED && !task->timed)
		run_task(task);
	while (task->state != TASK_DONE && !is_overdue(task)) {
		uint64_t deadline_us = task->deadline_us;
		process_unlock();
		wait_until(task, deadline_us);
		process_lock();
	}
	bool done = task->state == TASK_DONE;
	process_unlock();
	return done;
}

bool pool_drop_deadline(struct task *task)
{
	process_lock();
	bool in_time = !is_overdue(task);
	if (in_time && task->timed) {
		task->deadline_us = 0;
		set_timer(task, 0);
	}
	process_unlock();
	return in_time;
}

void pool_detach(struct task *task)
{
	process_lock();
	bool needless = task->state == TASK_DONE || repeats_detached(task);
	if (!needless) {
		task->released = true;
		list_append(&detached, &task->in_detached);
	}
	process_unlock();
	if (needless)
		pool_release(task);
}

void pool_release(struct task *task)
{
	process_lock();
	bool here = task->generation == generation;
	bool running = here && task->state == TASK_RUNNING;
	task->released = true;
	if (running)
		atomic_store(&task->abandoned, true);
	else if (here)
		list_remove(&task->link);
	process_unlock();
	if (!running)
		destroy(task);
}
