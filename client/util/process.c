#include "client/util/process.h"

#include "compiler/adapters.h"
#include "compiler/program.h"
#include "proto/util/path.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;
static pthread_once_t home_once = PTHREAD_ONCE_INIT;
static char home[PATH_MAX];
/* Under the lock. */
static pid_t owner; /* the process whose state this is */
static const struct fork_reset *resets;

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

void process_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void notice_fork(void)
{
	pid_t pid = getpid();

	for (const struct fork_reset *each = resets; owner != pid && each; each = each->next)
		each->run();
	owner = pid;
}

static void resume_in_child(void)
{
	owner = 0; /* in a new pid namespace, the child may have its parent's pid */
	notice_fork();
	process_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(take_lock, process_unlock, resume_in_child);
}

/* _Fork and clone run no handlers. */
void process_lock(void)
{
	pthread_once(&fork_once, watch_forks);
	take_lock();
	notice_fork();
}

void process_on_fork(struct fork_reset *reset)
{
	if (reset->registered)
		return;
	reset->registered = true;
	reset->next = resets;
	resets = reset;
}

static void find_home(void)
{
	struct link_map *object = NULL;
	char origin[PATH_MAX];
	Dl_info info;

	if (!dladdr1(home, &info, (void **)&object, RTLD_DL_LINKMAP))
		return;
	const char *name = object->l_name[0] ? object->l_name : "/proc/self/exe";
	/* A relative name is as of the time of loading, and so is the loader's $ORIGIN. */
	if (name[0] != '/' && dlinfo(object, RTLD_DI_ORIGIN, origin) == 0 && realpath(origin, home))
		return;
	if (realpath(name, home))
		path_strip_last(home);
	else
		home[0] = 0;
}

const char *process_home(void)
{
	pthread_once(&home_once, find_home);
	return home[0] ? home : NULL;
}

const char *process_variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

const char *process_path_variable(const char *name, char scratch[PATH_MAX])
{
	const char *value = process_variable(name);
	const char *expanded = value ? path_expand_home(scratch, value) : NULL;

	return expanded ? expanded : value;
}

bool process_find_installed(const char *name, char path[PATH_MAX])
{
	char dir[PATH_MAX], given[PATH_MAX];

	return process_home() && path_join(dir, home, "../lib/cubind") == 0 &&
	       path_join(given, dir, name) == 0 && realpath(given, path);
}

static void load_adapters(void)
{
	char table[PATH_MAX];

	if (process_find_installed(ADAPTER_TABLE, table))
		adapters_load(table);
}

void process_load_adapters(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_adapters);
}

bool process_selects(const struct compiler *compiler)
{
	const char *names = process_variable(ONLY_VARIABLE);

	return !names || text_list_has(names, ",", compiler_selector(compiler));
}

bool process_selects_run(const struct compiler *compiler, char *const *arguments)
{
	bool any = process_variable(ANY_COMPILE_VARIABLE);

	return (any || process_selects(compiler)) && program_compiles(compiler, arguments, any);
}

bool process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	bool started = pthread_create(thread, NULL, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return started;
}

int process_keep_fd(int fd)
{
	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	int higher = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	return higher;
}

/* Descriptors are given out from the bottom, so the first round nearly always settles it. */
bool process_short_of_fds(void)
{
	struct pollfd fds[2 * RESERVED_FDS];
	struct rlimit limit = { 0 };
	int unused = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	for (int next = (int)limit.rlim_cur; next > 0 && unused <= RESERVED_FDS;) {
		nfds_t count = 0;
		while (next > 0 && count < COUNT_OF(fds))
			fds[count++] = (struct pollfd){ .fd = --next };
		poll(fds, count, 0);
		while (count)
			unused += fds[--count].revents == POLLNVAL;
	}
	return unused <= RESERVED_FDS;
}
