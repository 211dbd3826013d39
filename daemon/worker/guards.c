#undef _FORTIFY_SOURCE

#include "daemon/worker/guards.h"

#include "proto/util/why.h"
#include "proto/worker.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int job_fd = -1;
static int printed_fd = -1; /* what the compiler prints can be read here */

void job_abort(enum failure failure, const char *text)
{
	uint8_t room[512];
	struct buf frame = { .data = room, .cap = sizeof(room) };

	message_put_failure(&frame, failure, strlen(text) < sizeof(room) / 2 ? text : "");
	_exit(write(job_fd, frame.data, frame.len) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

void job_abort_untraced(const char *call, const char *path)
{
	struct why why;

	why_set(&why, 0, "the compiler called %s(%.160s), which cannot be traced", call,
		path ? path : "");
	job_abort(FAILURE_UNCACHEABLE, why.text);
}

void guards_begin(int fd)
{
	int ends[2];

	job_fd = fd;
	close(printed_fd);
	if (pipe2(ends, O_NONBLOCK) < 0 || dup3(ends[1], STDOUT_FILENO, 0) < 0 ||
	    dup3(ends[1], STDERR_FILENO, 0) < 0)
		job_abort(FAILURE_BUSY, "the worker could not confine itself");
	close(ends[1]);
	printed_fd = ends[0];
}

void guards_refuse_printing(void)
{
	char byte;

	fflush(stdout);
	if (read(printed_fd, &byte, 1) > 0)
		job_abort(FAILURE_UNCACHEABLE, "the compiler printed outside its log");
}

/* ---- Memory: NVRTC reports a failed allocation with the status of a syntax error. ---- */

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *old, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t align, size_t size) __asm__("__libc_memalign");

void *guards_granted(void *memory)
{
	if (!memory && job_fd >= 0)
		job_abort(FAILURE_MEMORY, "");
	return memory;
}

static void *guarded_malloc(size_t size)
{
	return guards_granted(libc_malloc(size));
}

static void *guarded_calloc(size_t count, size_t size)
{
	return guards_granted(libc_calloc(count, size));
}

static void *guarded_realloc(void *old, size_t size)
{
	void *memory = libc_realloc(old, size);

	return size ? guards_granted(memory) : memory;
}

static void *guarded_memalign(size_t align, size_t size)
{
	return guards_granted(libc_memalign(align, size));
}

static int guarded_posix_memalign(void **out, size_t align, size_t size)
{
	*out = guarded_memalign(align, size);
	return *out ? 0 : ENOMEM;
}

HOOK(malloc, guarded_malloc);
HOOK(calloc, guarded_calloc);
HOOK(realloc, guarded_realloc);
HOOK(memalign, guarded_memalign);
HOOK(aligned_alloc, guarded_memalign);
HOOK(posix_memalign, guarded_posix_memalign);

/* ---- Signals: the compilers' handlers turn SIGTERM or a crash into a compile error. ---- */

int libc_sigaction(int number, const struct sigaction *action,
		   struct sigaction *old) __asm__("__sigaction");

/* By number. Looking one up allocates, which a signal handler must not. */
static const char *call_names[512];

static void on_forbidden_call(int number, siginfo_t *info, void *context)
{
	size_t call = (size_t)info->si_syscall;
	const char *name = call < COUNT_OF(call_names) ? call_names[call] : NULL;
	char text[160];

	(void)number;
	(void)context;
	stpcpy(stpcpy(stpcpy(text, "the compiler made the system call "),
		      name ? name : "of an unknown number"),
	       ", which its sandbox does not allow");
	job_abort(FAILURE_UNCACHEABLE, text);
}

void guards_own_signals(void)
{
	struct sigaction action = { .sa_sigaction = on_forbidden_call, .sa_flags = SA_SIGINFO };

	for (size_t i = 0; i < COUNT_OF(call_names); i++)
		call_names[i] = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)i);
	libc_sigaction(SIGSYS, &action, NULL);
}

static int ignored_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	(void)action;
	return libc_sigaction(number, NULL, old);
}

static sighandler_t ignored_signal(int number, sighandler_t handler)
{
	(void)number;
	(void)handler;
	return SIG_DFL;
}

static _Noreturn void exit_as_aborted(void)
{
	_exit(WORKER_ABORTED);
}

HOOK(abort, exit_as_aborted);
HOOK(sigaction, ignored_sigaction);
HOOK(signal, ignored_signal);

/*
 * ---- Other ways to the file system. The sandbox stops these too; but where there is none, what
 * they found would be in no trace. Outside a job they are libc's own. ----
 */

typedef long any_call(const char *, long, long);

static long refuse_or_forward(const char *name, const char *path, const char *first, long second,
			      long third)
{
	any_call *real;

	if (job_fd >= 0)
		job_abort_untraced(name, path);
	*(void **)&real = dlsym(RTLD_NEXT, name);
	errno = ENOSYS;
	return real ? real(first, second, third) : -1;
}

/* None takes more than three arguments, each an integer or a pointer. */
#define UNTRACEABLE_AT(name, path)                                                 \
	static long untraceable_##name(const char *first, long second, long third) \
	{                                                                          \
		return refuse_or_forward(#name, path, first, second, third);       \
	}                                                                          \
	HOOK(name, untraceable_##name)
#define UNTRACEABLE(name) UNTRACEABLE_AT(name, first)

UNTRACEABLE(open);
UNTRACEABLE(open64);
UNTRACEABLE(opendir);
UNTRACEABLE(access);
UNTRACEABLE(realpath);
UNTRACEABLE(readlink);
UNTRACEABLE(lstat);
UNTRACEABLE(lstat64);
UNTRACEABLE(statfs);
UNTRACEABLE(mkdir);
UNTRACEABLE(chdir);
UNTRACEABLE(unlink);
UNTRACEABLE(mkstemp);
UNTRACEABLE(system);
UNTRACEABLE_AT(__lxstat, NULL);
UNTRACEABLE_AT(__lxstat64, NULL);
UNTRACEABLE_AT(fork, NULL);
