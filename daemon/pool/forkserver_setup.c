/* What a fork server needs: its program, its sandbox, and the compilers it may load. */
#include "daemon/pool/forkserver.h"
#include "daemon/util/alloc.h"
#include "proto/util/path.h"
#include <unistd.h>

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

const char *forkservers_library(const struct forkservers *forkservers, const char *id,
				const char *offered)
{
	const char *library = NULL;

	if (!forkservers->config->system)
		return strlen(id) < COMPILER_ID_SIZE ? offered : NULL;
	for (size_t i = 0; !library && i < forkservers->toolkit_count; i++)
		library = toolkit_library_with_id(forkservers->toolkits[i], id);
	return library;
}

const char *forkservers_library_for(const struct forkservers *forkservers,
				    const struct request *request, const char *offered,
				    struct why *why)
{
	const struct compiler *compiler = compiler_for(request->kind);
	const char *library = forkservers_library(forkservers, request->compiler, offered);

	if (library && text_starts_with(request->compiler, compiler->name))
		return library;
	why_set(why, 0, "that build of %s is not among the daemon's toolkits (--toolkit)",
		compiler->title);
	return NULL;
}

static int try_sandbox(struct forkservers *forkservers, struct why *why)
{
	const char *argv[] = { forkservers->program, "check-sandbox", NULL };
	int status = 0;
	pid_t pid;

	int error = posix_spawn(&pid, argv[0], NULL, NULL, (char *const *)argv, environ);
	while (error == 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	if (error || (WIFEXITED(status) && WEXITSTATUS(status) == 127))
		return why_set(why, -ENOEXEC, "cannot run %s: %s", argv[0],
			       error ? strerror(error) : "a library is missing");
	forkservers->sandbox = status == 0;
	if (status != 0 && forkservers->config->system)
		return why_set(why, -ENOSYS,
			       "seccomp is not available, and a system daemon does not run "
			       "compilers without a sandbox");
	return 0;
}

static int read_toolkits(struct forkservers *forkservers, const char *home, struct why *why)
{
	const struct path_list *listed = &forkservers->config->toolkits;
	size_t count = listed->count ? listed->count : 1;

	forkservers->toolkits = must(calloc(count, sizeof(struct toolkit *)));
	for (size_t i = 0; i < count; i++) {
		const char *where = listed->count ? listed->paths[i] : NULL;
		int r = toolkit_find(&forkservers->toolkits[i], where, home, why);
		if (r == 0 && forkservers->toolkits[i]->builds->unidentified)
			log_warn("%s %s, so it is never used",
				 forkservers->toolkits[i]->builds->library,
				 forkservers->toolkits[i]->builds->unidentified);
		if (r < 0 && where)
			return r;
		if (r < 0)
			log_warn("no toolkit was found, so only hits are served; see --toolkit");
		forkservers->toolkit_count += r == 0;
	}
	return 0;
}

int forkservers_init(struct forkservers *forkservers, struct why *why)
{
	char home[PATH_MAX];
	size_t size = sizeof(home);
	int r = uv_exepath(home, &size);

	if (r == 0) {
		path_strip_last(home);
		r = path_join(forkservers->program, home, "../lib/cubind/cubind-worker");
	}
	if (r < 0)
		return why_set(why, r, "cannot find cubind-worker: %s", strerror(-r));
	r = try_sandbox(forkservers, why);
	return r == 0 && forkservers->config->system ? read_toolkits(forkservers, home, why) : r;
}

void forkservers_deinit(struct forkservers *forkservers)
{
	for (size_t i = 0; i < forkservers->toolkit_count; i++)
		toolkit_free(forkservers->toolkits[i]);
	free(forkservers->toolkits);
}
