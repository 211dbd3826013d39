/*
 * The machine as a compiler sees it: the same everywhere, and with no GPU. These are answered
 * here, and not only by the sandbox, so that a result is the same where there is no sandbox.
 */
#undef _FORTIFY_SOURCE

#include "daemon/worker/guards.h"
#include "proto/util/bytes.h"

#include <dlfcn.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* With -split-compile=0, one CPU gives other code than several do. */
#define CPU_COUNT_GIVEN 8
#define HOST_NAME "cubind"

long libc_sysconf(int name) __asm__("__sysconf");

static int fixed_cpu_count(void)
{
	return CPU_COUNT_GIVEN;
}

static long fixed_sysconf(int name)
{
	return name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF ? CPU_COUNT_GIVEN
									    : libc_sysconf(name);
}

static int fixed_affinity(pid_t pid, size_t size, cpu_set_t *set)
{
	(void)pid;
	CPU_ZERO_S(size, set);
	for (size_t cpu = 0; cpu < CPU_COUNT_GIVEN; cpu++)
		CPU_SET_S(cpu, size, set);
	return 0;
}

HOOK(get_nprocs, fixed_cpu_count);
HOOK(get_nprocs_conf, fixed_cpu_count);
HOOK(sysconf, fixed_sysconf);
HOOK(sched_getaffinity, fixed_affinity);

/* The standard streams are pipes. */
static int fixed_fstat(int fd, struct stat *st)
{
	if (fd > STDERR_FILENO)
		return (int)syscall(SYS_fstat, fd, st);
	*st = (struct stat){ .st_mode = S_IFIFO | 0600, .st_nlink = 1, .st_blksize = 4096 };
	return 0;
}

static int versioned_fstat(int version, int fd, struct stat *st)
{
	(void)version;
	return fixed_fstat(fd, st);
}

HOOK(fstat, fixed_fstat);
HOOK(fstat64, fixed_fstat);
HOOK(__fxstat, versioned_fstat);
HOOK(__fxstat64, versioned_fstat);

static int fixed_uname(struct utsname *names)
{
	*names = (struct utsname){ .sysname = "Linux", .nodename = HOST_NAME };
	return 0;
}

static int fixed_host_name(char *out, size_t size)
{
	strncpy(out, HOST_NAME, size);
	return 0;
}

static uid_t fixed_id(void)
{
	return 0;
}

HOOK(uname, fixed_uname);
HOOK(gethostname, fixed_host_name);
HOOK(getuid, fixed_id);
HOOK(geteuid, fixed_id);
HOOK(getgid, fixed_id);
HOOK(getegid, fixed_id);

/* The compilers want the driver for NVIDIA's own cache, and some have no option against that. */
static void *without_driver(const char *name, int flags)
{
	void *(*real)(const char *, int);

	if (name && text_starts_with(name, "libcuda.so"))
		return NULL;
	*(void **)&real = dlsym(RTLD_NEXT, "dlopen");
	return real(name, flags);
}

HOOK(dlopen, without_driver);
