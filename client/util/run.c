#include "client/util/run.h"

#include "client/util/process.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The time, the first process, a hash of the host's name and the service, with colons between. */
#define RUN_VARIABLE "CUBIND_RUN"

static int64_t process_started_us;
static char *const *own_arguments;
static struct run current;
static char own_text[SERVICE_NAME_MAX + 80]; /* if this process has begun it */
static atomic_bool is_unstarted;
static pthread_once_t once = PTHREAD_ONCE_INIT;

__attribute__((constructor(101))) static void note_start(void)
{
	process_started_us = wall_clock_us();
}

int64_t run_process_started_us(void)
{
	return process_started_us;
}

/* Replicas differ in their directories, and in numbers such as a rank, a port or an address. */
static void put_shared_part(struct buf *out, const char *word)
{
	const char *slash = strrchr(word, '/');
	size_t before = out->len;

	for (const char *at = slash && slash[1] ? slash + 1 : word; *at;) {
		struct span part = span_of(at, word_at(at).len ? word_at(at).len : 1);
		if (strspn(at, "0123456789") < part.len)
			buf_append(out, part.data, part.len);
		at += part.len;
	}
	if (out->len > before)
		buf_append_text(out, "\n");
}

static void name_service(char name[SERVICE_NAME_MAX + 1], char *const *argv)
{
	const char *given = process_variable(SERVICE_VARIABLE);
	SCOPED(buf) command = { 0 };

	for (char *const *word = argv; !given && *word; word++)
		put_shared_part(&command, *word);
	if (given)
		snprintf(name, SERVICE_NAME_MAX + 1, "%s", given);
	else
		snprintf(name, SERVICE_NAME_MAX + 1, "%.64s-%012" PRIx64, basename(argv[0]),
			 text_hash(buf_text(&command) ? buf_text(&command) : "") >> 16);
}

static uint64_t hash_host(void)
{
	struct utsname host = { 0 };

	uname(&host);
	return text_hash(host.nodename);
}

static bool is_ahead_wanted(void)
{
	return !text_list_has(process_variable(WITHOUT_VARIABLE), ",", "ahead") &&
	       !parse_switch(process_variable("CUBIND_DISABLE"));
}

struct described {
	struct run run;
	pid_t first;
	uint64_t host;
};

static bool parse(struct described *out, const char *text)
{
	char *rest;

	if (!text)
		return false;
	*out = (struct described){ .run = { .id = text_hash(text),
					    .works_ahead = is_ahead_wanted() } };
	out->run.started_us = strtoll(text, &rest, 10);
	out->first = (pid_t)strtol(rest + (*rest == ':'), &rest, 10);
	out->host = strtoull(rest + (*rest == ':'), &rest, 16);
	snprintf(out->run.service, sizeof(out->run.service), "%s", rest + (*rest == ':'));
	return out->first > 0 && out->run.service[0];
}

bool run_join(const char *text)
{
	struct described described;

	if (!parse(&described, text))
		return false;
	current = described.run;
	return true;
}

static void begin(const char *service)
{
	snprintf(own_text, sizeof(own_text), "%" PRId64 ":%d:%" PRIx64 ":%s", process_started_us,
		 getpid(), hash_host(), service);
	is_unstarted = run_join(own_text);
}

static void settle(void)
{
	char service[SERVICE_NAME_MAX + 1];

	if (current.service[0] || run_join(process_variable(RUN_VARIABLE)) || !own_arguments ||
	    !own_arguments[0])
		return;
	name_service(service, own_arguments);
	begin(service);
}

const struct run *run_current(void)
{
	pthread_once(&once, settle);
	return current.service[0] ? &current : NULL;
}

const char *run_text(void)
{
	return own_text;
}

static bool export_run(const char *service)
{
	begin(service);
	return setenv(RUN_VARIABLE, own_text, 1) == 0;
}

bool run_begin(char *const *argv)
{
	char service[SERVICE_NAME_MAX + 1];

	name_service(service, argv);
	return export_run(service);
}

/* A launcher may have sent the variable to another node, or left its workers behind. */
bool run_begin_unless_inherited(char *const *argv)
{
	const char *given = process_variable(SERVICE_VARIABLE);
	struct described inherited;

	if (!parse(&inherited, process_variable(RUN_VARIABLE)) ||
	    (given && strncmp(given, inherited.run.service, SERVICE_NAME_MAX) != 0))
		return run_begin(argv);
	if (inherited.host == hash_host() && (kill(inherited.first, 0) == 0 || errno != ESRCH))
		return false;
	return export_run(inherited.run.service);
}

void run_begin_when_needed(char *const *argv)
{
	own_arguments = argv;
}

/* The time of its directory in /proc tells a group from an earlier one with that number. */
void run_join_process_group(const char *name)
{
	char path[32];
	struct stat st = { 0 };

	if (run_current())
		return;
	snprintf(path, sizeof(path), "/proc/%d", getpgrp());
	stat(path, &st);
	current = (struct run){ .id = text_hash(path) ^ (uint64_t)st.st_ctim.tv_sec << 30 ^
				      (uint64_t)st.st_ctim.tv_nsec,
				.started_us = process_started_us };
	snprintf(current.service, sizeof(current.service), "%s", name);
}

bool run_take_start(void)
{
	return run_current() && is_unstarted && atomic_exchange(&is_unstarted, false) &&
	       current.works_ahead;
}
