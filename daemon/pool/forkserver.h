/*
 * Worker processes. For each compiler build in use there is one fork server, which has loaded it
 * and forks a worker for each job. proto/worker.h has the other side.
 */
#ifndef CUBIND_DAEMON_POOL_FORKSERVER_H
#define CUBIND_DAEMON_POOL_FORKSERVER_H

#include "daemon/net/channel.h"
#include "daemon/util/config.h"
#include "proto/message.h"
#include "compiler/toolkit.h"
#include "proto/util/list.h"
#include "proto/request.h"

/* Set the first three members, and initialise the list. */
struct forkservers {
	uv_loop_t *loop;
	const struct config *config;
	const char *executable; /* leads to `program` as it was when the daemon started */

	uint64_t serial; /* of the latest fork server or worker */
	struct why inherited_limit; /* one that is too low for a compile; or empty */
	bool hampered; /* a compile has failed under it */
	struct list all; /* the longest unused first */
	char program[PATH_MAX];
	bool sandbox;
	struct toolkit **toolkits; /* all that a system daemon may load */
	size_t toolkit_count;
};

/* Whether a fork server's compiler can be staged. */
enum self_test {
	SELF_TEST_NOT_RUN,
	SELF_TEST_RUNNING,
	SELF_TEST_PASSED,
	SELF_TEST_FAILED,
};

struct worker {
	/* Called at most once. `broken`, unless NULL, says why the compiler could not be loaded. */
	void (*gone)(struct worker *worker, int wait_status, const char *broken);
	/* Called, unless it is NULL, when the self-test ends. */
	void (*tested)(struct worker *worker);
	struct forkserver *parent; /* NULL once it is gone or killed */
	struct list link;
	uint64_t serial;
	uint64_t peak_memory; /* once it is gone, if that is known */
};

/* Finds the worker's program, tries the sandbox, and reads a system daemon's toolkits. */
int forkservers_init(struct forkservers *forkservers, struct why *why);
/* The library to load, or NULL. A system daemon never takes the one that a client has `offered`. */
const char *forkservers_library(const struct forkservers *forkservers, const char *id,
				const char *offered);
/* The same for a request, with the reason for NULL. */
const char *forkservers_library_for(const struct forkservers *forkservers,
				    const struct request *request, const char *offered,
				    struct why *why);
/* Ends fork servers that have long been unused. */
void forkservers_tick(struct forkservers *forkservers);
void forkservers_close(struct forkservers *forkservers);
void forkservers_deinit(struct forkservers *forkservers);

/*
 * Has a worker forked for the request's compiler, of which `library` is the client's copy, or
 * NULL. Set worker->gone first. Returns 0 with the worker's socket in *fd, or an enum failure.
 */
int worker_acquire(struct forkservers *forkservers, struct worker *worker,
		   const struct request *request, const char *library, int *fd, struct why *why);
/* Kills the worker if it is still there. `gone` is not called after this. */
void worker_kill(struct worker *worker);
/*
 * Has a paused worker, which `channel` leads to, fork another. Returns the fork's socket or -1.
 * The fork can be killed, and is reported as gone, only after worker_adopt.
 */
int worker_fork(struct worker *fork, const struct worker *paused, struct channel *channel);
void worker_adopt(struct worker *fork, uint64_t pid);
/* Starts the self-test of the worker's fork server, if that has not been run. */
enum self_test worker_self_test(struct worker *worker);
/* False while its fork server is still loading the compiler. */
bool worker_has_started(const struct worker *worker);

#endif
