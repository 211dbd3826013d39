#include "client/util/thread_pool.h"

#include "client/util/process.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* NVRTC recurses deeply when it has to run here. Untouched pages cost nothing. */
#define STACK_SIZE ((size_t)64 << 20)
#define THREADS_MAX 256

/* All under process_lock. */
static struct list queue = LIST_INIT(queue);
static long thread_count;
static unsigned generation;

/* The threads did not come along. A task that the child asks about is queued anew. */
static void reset_in_child(void)
{
	list_init(&queue);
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

/* Called with the lock, which it gives up meanwhile. */
static void run_task(struct task *task)
{
	list_remove(&task->link);
	task->state = TASK_RUNNING;
	process_unlock();
	task->run(task);
	process_lock();
	task->state = TASK_DONE;
	if (atomic_load(&task->abandoned)) {
		destroy(task);
		return;
	}
	if (task->event_fd >= 0)
		eventfd_write(task->event_fd, 1);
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
	long limit = 2 * sysconf(_SC_NPROCESSORS_ONLN) + 4;

	sem_init(&task->finished, 0, 0);
	list_init(&task->link);
	task->event_fd = -1;
	task->state = TASK_QUEUED;

	process_lock();
	process_on_fork(&reset);
	task->generation = generation;
	list_append(&queue, &task->link);
	bool wanted = thread_count < limit && thread_count < THREADS_MAX;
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
	bool done = task->state == TASK_DONE;
	process_unlock();
	return done;
}

int pool_event_fd(struct task *task)
{
	lock_task(task);
	if (task->event_fd < 0)
		task->event_fd = process_keep_fd(
			eventfd(task->state == TASK_DONE, EFD_CLOEXEC | EFD_NONBLOCK));
	int fd = task->event_fd;
	process_unlock();
	return fd;
}

void pool_wait(struct task *task)
{
	lock_task(task);
	if (task->state == TASK_QUEUED)
		run_task(task);
	process_unlock();
	while (sem_wait(&task->finished) < 0 && errno == EINTR)
		;
}

void pool_release(struct task *task)
{
	process_lock();
	bool here = task->generation == generation;
	bool running = here && task->state == TASK_RUNNING;
	if (running)
		atomic_store(&task->abandoned, true);
	else if (here)
		list_remove(&task->link);
	process_unlock();
	if (!running)
		destroy(task);
}
