#include "client/record/rebuild.h"

#include "client/program/invocation.h"
#include "client/program/overlay.h"
#include "client/program/questions.h"
#include "client/program/redirect.h"
#include "client/program/supervise.h"
#include "client/program/variables.h"
#include "client/rpc/connection.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPEN_DIRECTORIES 16

struct rebuild {
	const struct record_command *command;
	unsigned flags;
	struct launcher_outcome *out;
};

/* ---- The scratch directory ---- */

/* A file that is as it was stays on the disk, and so keeps its time and its other names. */
static bool is_in_place(const char *scratch, const struct command_file *file)
{
	struct span there = span_of("", 0);
	char path[PATH_MAX];
	struct stat st;

	if (overlay_resolve(scratch, file->path, file->contents ? 0 : OVERLAY_NOFOLLOW, path) < 0 ||
	    lstat(path, &st) < 0)
		return false;
	if (!file->contents || file->is_installed)
		return true;
	bool same = S_ISREG(st.st_mode) && !((st.st_mode ^ file->mode) & S_IXUSR) &&
		    io_map_file(path, &there) == 0 && span_equal(there, *file->contents);
	io_unmap(there);
	return same;
}

static int write_file(const char *path, const struct command_file *file)
{
	const struct timespec times[2] = { { file->time, 0 }, { file->time, 0 } };
	SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return -errno;
	int r = file->contents ? io_write(fd, *file->contents) : 0;
	if (r == 0 &&
	    ((!file->contents && ftruncate(fd, (off_t)file->size) < 0) ||
	     fchmod(fd, (file->mode & 0755) | S_IRUSR | S_IWUSR) < 0 || futimens(fd, times) < 0))
		r = -errno;
	return r;
}

static int restore(const char *scratch, const struct command_file *file)
{
	char path[PATH_MAX];

	if (is_in_place(scratch, file))
		return 0;
	int r = overlay_resolve(scratch, file->path, OVERLAY_WRITE, path);
	if (r != OVERLAY_SCRATCH)
		return r < 0 ? r : 0;
	if (S_ISREG(file->mode))
		return write_file(path, file);
	r = S_ISDIR(file->mode) ? mkdir(path, 0700) : symlink(file->target, path);
	return r < 0 ? -errno : 0;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st, (void)type, (void)place;
	remove(path);
	return 0;
}

/* ---- In the launcher's process ---- */

static bool keeps_own_value(const struct record_command *command, const char *name)
{
	for (const char **variable = command->variables; *variable; variable++)
		if (strcmp(*variable, name) == 0)
			return true;
	return false;
}

/* The recorded variables replace ours, and those that the tools would read besides go. */
static bool set_variables(const struct record_command *command)
{
	SCOPED(arena) arena = { 0 };
	size_t count;
	const char **own = variables_sorted(&arena, variable_is_recorded, &count);

	for (size_t i = 0; i < count; i++) {
		const char *name = arena_printf(&arena, "%.*s", (int)strcspn(own[i], "="), own[i]);
		if (!keeps_own_value(command, name))
			unsetenv(name);
	}
	for (const char **variable = command->variables; *variable; variable++)
		if (strchr(*variable, '=') && putenv((char *)*variable) != 0)
			return false;
	return !arena.failed;
}

/* Returns the question that has another answer here; or NULL. */
static const char *find_unmet_condition(const struct record_command *command)
{
	struct entry_view view = { 0 };
	uint8_t digest[DIGEST_SIZE];

	for (size_t i = 0; i < command->condition_count; i++) {
		const struct command_condition *condition = &command->conditions[i];
		if (question_answer(&view, condition->question, digest) == PATH_ODD ||
		    memcmp(digest, condition->digest, DIGEST_SIZE) != 0)
			return condition->question;
	}
	return NULL;
}

static int prepare(const struct record_command *command, struct why *why)
{
	struct rpc_connection *connection;
	int r = rpc_connection_acquire(&connection, CONNECT_NO_START, why);

	/* It is kept for the launcher, whose directory and variables might lead to another daemon.
	 */
	if (r < 0)
		return r;
	rpc_connection_release(connection, 0);
	if (!set_variables(command))
		return why_set(why, -ENOMEM, "out of memory");
	const char *unmet = find_unmet_condition(command);
	if (unmet)
		return why_set(why, -EINVAL,
			       "it depends on %s, which a record does not hold, and which is not "
			       "as it was; run prewarm with the program's own, or run the program",
			       unmet);
	if ((r = redirect_begin(why)) < 0)
		return r;
	if (chdir(command->cwd) < 0)
		return why_set(why, -errno, "cannot enter %s: %s", command->cwd, strerror(errno));
	if (access(command->program, X_OK) < 0)
		return why_set(why, -errno, "%s is not here%s", command->program,
			       command->compiler->program->relocatable
				       ? "; name its toolkit or another with --toolkit"
				       : "");
	return 0;
}

static void launch(void *context)
{
	const struct rebuild *rebuild = context;
	const struct record_command *command = rebuild->command;

	if (prepare(command, &rebuild->out->why) == 0)
		launcher_prewarm(rebuild->out, command->compiler, command->program,
				 (char *const *)command->arguments, rebuild->flags);
}

/* ---- The whole ---- */

static void run_in(const char *scratch, struct rebuild *rebuild)
{
	const struct record_command *command = rebuild->command;
	struct why *why = &rebuild->out->why;

	for (size_t i = 0; i < command->file_count; i++) {
		int r = restore(scratch, &command->files[i]);
		if (r < 0) {
			why_set(why, r, "cannot put %s in %s: %s", command->files[i].path, scratch,
				strerror(-r));
			return;
		}
	}
	int status = redirect_run(scratch, launch, rebuild, why);
	if (status >= 0 && WIFSIGNALED(status))
		why_set(why, 0, "it was ended by signal %d (%s)", WTERMSIG(status),
			strsignal(WTERMSIG(status)));
}

void rebuild_run(struct launcher_outcome *out, const struct record_command *command, unsigned flags)
{
	char dir[PATH_MAX], scratch[PATH_MAX];
	sigset_t endings;

	/* They wait until there is a launcher to end, so that the directory is always removed. */
	supervisor_signals(&endings);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	if (!realpath(temporary_dir(), dir) ||
	    path_join(scratch, dir, "cubind-prewarm-XXXXXX") < 0 || !mkdtemp(scratch)) {
		why_set(&out->why, 0, "cannot make a scratch directory in %s: %s", temporary_dir(),
			strerror(errno));
		return;
	}
	run_in(scratch, &(struct rebuild){ command, flags, out });
	nftw(scratch, remove_one, OPEN_DIRECTORIES, FTW_PHYS | FTW_DEPTH);
}
