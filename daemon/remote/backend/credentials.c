#include "daemon/remote/backend/credentials.h"

#include "daemon/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#define SECOND_US INT64_C(1000000)
#define COMMAND_US (60 * SECOND_US)
/* They are renewed this long before they expire, or halfway there if that is later. */
#define MARGIN_US (300 * SECOND_US)
#define RETRY_US SECOND_US
#define RETRY_MAX_US (30 * SECOND_US)
#define OUTPUT_MAX 65536
#define STEP_NS ((uint64_t)DEADLINE_STEP_MS * 1000000)

struct credential_source {
	const char *command;
	uv_thread_t thread;
	atomic_bool stop;

	uv_mutex_t mutex;
	uv_cond_t changed;
	bool started;
	struct credentials current; /* with no key id until there are any */
	struct why trouble; /* of the latest run; or empty */
	int64_t due_us;
};

static bool copy_column(char *out, size_t size, sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);

	/* They go into headers. */
	return !text || (!strpbrk(text, "\r\n") && memccpy(out, text, 0, size));
}

/* ISO 8601 as AWS's tools take it: extended or basic, and UTC if it names no zone. 0 if it is not.
 */
static int64_t parse_time_us(const char *text)
{
	static const char *const formats[] = { "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S",
					       "%Y%m%dT%H%M%S", "%Y-%m-%dT%H:%M" };
	struct tm time = { 0 }, zone = { 0 };
	const char *rest = NULL;

	for (size_t i = 0; !rest && i < COUNT_OF(formats); i++)
		rest = strptime(text, formats[i], &time);
	if (!rest)
		return 0;
	if (*rest == '.' || *rest == ',')
		rest += 1 + strspn(rest + 1, "0123456789");
	rest += strspn(rest, " ");
	if (text_starts_with(rest, "UTC") || text_starts_with(rest, "GMT"))
		rest += strlen("UTC");
	if (*rest)
		rest = strptime(rest, "%z", &zone);
	return rest && !*rest ? (timegm(&time) - zone.tm_gmtoff) * SECOND_US : 0;
}

/* SQLite is at hand, and reads JSON. */
int credentials_parse(struct credentials *out, const char *json, struct why *why)
{
	static const char sql[] =
		"SELECT json_extract(?1, '$.Version'), json_extract(?1, '$.AccessKeyId'),"
		" json_extract(?1, '$.SecretAccessKey'), json_extract(?1, '$.SessionToken'),"
		" json_extract(?1, '$.Expiration')";
	sqlite3_stmt *row = NULL;
	sqlite3 *db;

	*out = (struct credentials){ 0 };
	bool good = sqlite3_open(":memory:", &db) == SQLITE_OK &&
		    sqlite3_prepare_v2(db, sql, -1, &row, NULL) == SQLITE_OK &&
		    sqlite3_bind_text(row, 1, json, -1, SQLITE_STATIC) == SQLITE_OK &&
		    sqlite3_step(row) == SQLITE_ROW && sqlite3_column_int(row, 0) == 1 &&
		    copy_column(out->key_id, sizeof(out->key_id), row, 1) &&
		    copy_column(out->secret, sizeof(out->secret), row, 2) &&
		    copy_column(out->token, sizeof(out->token), row, 3) && out->key_id[0] &&
		    out->secret[0];
	const char *expiration = good ? (const char *)sqlite3_column_text(row, 4) : NULL;
	if (expiration) {
		out->expiry_us = parse_time_us(expiration);
		good = out->expiry_us > 0;
	}
	sqlite3_finalize(row);
	sqlite3_close(db);
	return good ? 0
		    : why_set(why, -EBADMSG,
			      "did not print JSON with Version 1, AccessKeyId, SecretAccessKey, "
			      "and any Expiration in ISO 8601");
}

/* In a process group of its own, so that all of it can be ended. Returns 0 or an errno. */
static int start_command(pid_t *pid, const char *command, int output)
{
	const char *argv[] = { "sh", "-c", command, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all, none;

	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	int error =
		posix_spawn(pid, "/bin/sh", &actions, &attributes, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error;
}

/* Returns its wait status; or -1 if it had to be ended. */
static int collect(const struct credential_source *source, pid_t pid, int fd, struct buf *output)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	uint64_t until = monotonic_us() + COMMAND_US;
	bool exited = false;
	char chunk[4096];
	int status = -1;

	while (!source->stop && monotonic_us() < until && output->len < OUTPUT_MAX) {
		exited = exited || waitpid(pid, &status, WNOHANG) == pid;
		if (poll(&readable, 1, exited ? 0 : 10) > 0) {
			ssize_t got = read(fd, chunk, sizeof(chunk));
			buf_append(output, chunk, (size_t)MAX(got, 0));
			readable.fd = got > 0 ? fd : -1;
		} else if (exited) {
			return status;
		}
	}
	if (!exited && kill(-pid, SIGKILL) == 0)
		waitpid(pid, &status, 0);
	return -1;
}

static int run_command(const struct credential_source *source, struct credentials *out,
		       struct why *why)
{
	SCOPED(buf) output = { 0 };
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return why_set(why, -errno, "cannot be run: %s", strerror(errno));
	SCOPED_FD reading = ends[0];
	int error = start_command(&pid, source->command, ends[1]);
	close(ends[1]);
	if (error)
		return why_set(why, -error, "cannot be run: %s", strerror(error));
	int status = collect(source, pid, reading, &output);
	if (status < 0)
		return why_set(why, -ETIMEDOUT, "did not finish, or printed too much");
	if (status)
		return why_set(why, -EIO, "failed with status %d",
			       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	int r = credentials_parse(out, must(buf_text(&output)), why);
	if (r == 0 && out->expiry_us && out->expiry_us <= wall_clock_us())
		return why_set(why, -EKEYEXPIRED, "printed credentials that have expired");
	return r;
}

/* With the mutex, which it lets go of meanwhile. Returns whether there are new credentials. */
static bool renew(struct credential_source *source)
{
	struct credentials fresh = { 0 };
	struct why why = { "" };

	uv_mutex_unlock(&source->mutex);
	int r = run_command(source, &fresh, &why);
	uv_mutex_lock(&source->mutex);
	if (r < 0 && !source->trouble.text[0] && !source->stop)
		log_warn("the command of --remote-credentials %s", why.text);
	source->trouble = why;
	if (r == 0)
		source->current = fresh;
	uv_cond_broadcast(&source->changed);
	return r == 0;
}

static void keep_renewing(void *context)
{
	struct credential_source *source = context;
	int64_t pause = RETRY_US;

	uv_mutex_lock(&source->mutex);
	while (!source->stop) {
		/* The wall clock may jump, as after a suspend. */
		if (wall_clock_us() < source->due_us) {
			uv_cond_timedwait(&source->changed, &source->mutex, 5 * STEP_NS);
		} else if (renew(source)) {
			int64_t now = wall_clock_us(), left = source->current.expiry_us - now;
			source->due_us =
				source->current.expiry_us
					? now + MAX(RETRY_US, MAX(left / 2, left - MARGIN_US))
					: INT64_MAX;
			pause = RETRY_US;
		} else {
			source->due_us = wall_clock_us() + pause;
			pause = MIN(2 * pause, RETRY_MAX_US);
		}
	}
	uv_mutex_unlock(&source->mutex);
}

struct credential_source *credential_source_new(const char *command)
{
	struct credential_source *source = must(calloc(1, sizeof(*source)));

	source->command = command;
	must_succeed(uv_mutex_init(&source->mutex));
	must_succeed(uv_cond_init(&source->changed));
	return source;
}

void credential_source_free(struct credential_source *source)
{
	if (!source)
		return;
	source->stop = true;
	uv_cond_broadcast(&source->changed);
	if (source->started)
		uv_thread_join(&source->thread);
	uv_cond_destroy(&source->changed);
	uv_mutex_destroy(&source->mutex);
	free(source);
}

static bool are_valid(const struct credentials *credentials)
{
	return credentials->key_id[0] &&
	       (!credentials->expiry_us || wall_clock_us() < credentials->expiry_us);
}

int credentials_get(struct credential_source *source, struct credentials *out,
		    const struct deadline *deadline, struct why *why)
{
	int r = 0;

	uv_mutex_lock(&source->mutex);
	if (!source->started)
		source->started = uv_thread_create(&source->thread, keep_renewing, source) == 0;
	while (!are_valid(&source->current) && !source->trouble.text[0] && deadline_step(deadline))
		uv_cond_timedwait(&source->changed, &source->mutex, STEP_NS);
	*out = source->current;
	if (!are_valid(out))
		r = why_set(why, -EACCES, "the command of --remote-credentials %s",
			    source->trouble.text[0] ? source->trouble.text
						    : "has not answered yet");
	uv_mutex_unlock(&source->mutex);
	return r;
}

void credentials_reject(struct credential_source *source, const struct credentials *used)
{
	uv_mutex_lock(&source->mutex);
	if (!strcmp(source->current.key_id, used->key_id) &&
	    !strcmp(source->current.token, used->token)) {
		source->current.key_id[0] = 0;
		source->due_us = 0;
		uv_cond_broadcast(&source->changed);
	}
	uv_mutex_unlock(&source->mutex);
}
