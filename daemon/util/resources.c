/* libuv reads neither the limits of a cgroup's ancestors, where Slurm puts them, nor cpu.max. */
#include "daemon/util/resources.h"

#include "proto/util/bytes.h"
#include "proto/util/path.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define USUAL_STACK ((rlim_t)8 << 20)

#define CPUS_WITH_ONE_TO_SPARE 8
#define MEMORY_PER_WORKER (UINT64_C(1) << 30)

/* The file's first or second number; 0 if it has none, as with "max" and -1. */
static uint64_t read_number(const char *dir, const char *name, bool second)
{
	SCOPED(buf) text = { 0 };
	char path[PATH_MAX], *rest;
	long long number = 0;

	if (path_join(path, dir, name) == 0 && buf_read_file(&text, path, 256) == 0 &&
	    buf_text(&text)) {
		number = strtoll(buf_text(&text), &rest, 10);
		if (second)
			number = strtoll(rest, NULL, 10);
	}
	return number > 0 ? (uint64_t)number : 0;
}

static void lower(uint64_t *value, uint64_t limit)
{
	if (limit && limit < *value)
		*value = limit;
}

static void lower_cpus(struct resources *machine, uint64_t quota, uint64_t period)
{
	if (period)
		lower(&machine->cpus, (quota + period - 1) / period);
}

/* Version 2 has an empty list of controllers, and version 1 a directory for each list. */
static void apply_cgroup(struct resources *machine, const char *root, const char *controllers,
			 const char *group)
{
	char dir[PATH_MAX];
	size_t top = (size_t)snprintf(dir, sizeof(dir), "%s/sys/fs/cgroup%s%s", root,
				      *controllers ? "/" : "", controllers);

	if (top >= sizeof(dir))
		return;
	snprintf(dir + top, sizeof(dir) - top, "%s", group);
	for (; strlen(dir) >= top; path_strip_last(dir)) {
		lower(&machine->memory, read_number(dir, "memory.max", false));
		lower(&machine->memory, read_number(dir, "memory.limit_in_bytes", false));
		lower_cpus(machine, read_number(dir, "cpu.max", false),
			   read_number(dir, "cpu.max", true));
		lower_cpus(machine, read_number(dir, "cpu.cfs_quota_us", false),
			   read_number(dir, "cpu.cfs_period_us", false));
	}
}

struct resources resources_limits(const char *root)
{
	struct resources machine = { (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
				     (uint64_t)sysconf(_SC_PHYS_PAGES) *
					     (uint64_t)sysconf(_SC_PAGESIZE) };
	SCOPED(buf) groups = { 0 };
	char path[PATH_MAX];
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		lower(&machine.cpus, (uint64_t)CPU_COUNT(&allowed));
	if (path_join(path, root, "proc/self/cgroup") == 0)
		buf_read_file(&groups, path, 65536);
	for (char *lines = buf_text(&groups), *line; (line = strsep(&lines, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (line &&
		    (!*controllers || strstr(controllers, "cpu") || strstr(controllers, "memory")))
			apply_cgroup(&machine, root, controllers, line);
	}
	return machine;
}

uint64_t resources_workers(struct resources machine)
{
	uint64_t fitting = machine.memory / MEMORY_PER_WORKER;

	machine.cpus -= machine.cpus >= CPUS_WITH_ONE_TO_SPARE;
	lower(&machine.cpus, fitting ? fitting : 1);
	return machine.cpus;
}

void resources_raise_limits(uint64_t compile_memory, uint64_t compile_ms, struct why *tight)
{
	const struct {
		int resource;
		rlim_t needed;
		rlim_t wanted;
		rlim_t unit;
		char flag;
	} limits[] = {
		{ RLIMIT_AS, compile_memory, RLIM_INFINITY, 1024, 'v' },
		{ RLIMIT_DATA, compile_memory, RLIM_INFINITY, 1024, 'd' },
		{ RLIMIT_STACK, USUAL_STACK, USUAL_STACK, 1024, 's' },
		{ RLIMIT_CPU, compile_ms / 1000, RLIM_INFINITY, 1, 't' },
		{ RLIMIT_NOFILE, 0, RLIM_INFINITY, 1, 'n' },
		{ RLIMIT_NPROC, 0, RLIM_INFINITY, 1, 'u' },
		{ RLIMIT_FSIZE, 0, RLIM_INFINITY, 512, 'f' },
	};
	struct rlimit limit;

	tight->text[0] = 0;
	for (size_t i = 0; i < COUNT_OF(limits); i++) {
		if (getrlimit(limits[i].resource, &limit) < 0)
			continue;
		limit.rlim_cur = MAX(limit.rlim_cur, MIN(limits[i].wanted, limit.rlim_max));
		setrlimit(limits[i].resource, &limit);
		if (limit.rlim_max < limits[i].needed)
			why_set(tight, 0, "ulimit -%c %llu", limits[i].flag,
				(unsigned long long)(limit.rlim_max / limits[i].unit));
	}
}
