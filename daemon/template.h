/*
 * Worker processes. For each compiler build in use there is one template, which has loaded it and
 * forks a worker for each job. daemon/worker/control.h has the other side.
 */
#ifndef CUBIND_DAEMON_TEMPLATE_H
#define CUBIND_DAEMON_TEMPLATE_H

#include "compiler/toolkit.h"
#include "proto/list.h"
#include "proto/request.h"

struct daemon;

struct templates {
	struct list all; /* the longest unused first */
	char program[PATH_MAX];
	bool sandbox;
	struct toolkit **toolkits; /* all that a system daemon may load */
	size_t toolkit_count;
};

struct worker {
	/* Called at most once. `broken`, unless NULL, says why the compiler could not be loaded. */
	void (*gone)(struct worker *worker, int wait_status, const char *broken);
	struct template_process *parent; /* NULL once it is gone or dismissed */
	struct list link;
	uint64_t serial;
	uint64_t lineage; /* the same for forks of one template */
	uint64_t peak_memory; /* once it is gone, if that is known */
};

/* Finds the worker's program, tries the sandbox, and reads a system daemon's toolkits. */
int templates_init(struct daemon *daemon, struct why *why);
/* The library to load, or NULL. A system daemon never takes the one that a client has `offered`. */
const char *templates_library(const struct daemon *daemon, const char *id, const char *offered);
/* The same for a request, with the reason for NULL. */
const char *templates_library_for(const struct daemon *daemon, const struct request *request,
				  const char *offered, struct why *why);
/* Ends templates that have long been unused. */
void templates_tick(struct daemon *daemon);
void templates_close(struct daemon *daemon);
void templates_deinit(struct templates *templates);

/*
 * Has a worker forked for the request's compiler, of which `library` is the client's copy, or
 * NULL. Set worker->gone first. Returns 0 with the worker's socket in *fd, or an enum failure.
 */
int worker_hire(struct daemon *daemon, struct worker *worker, const struct request *request,
		const char *library, int *fd, struct why *why);
/* Kills the worker if it is still there. `gone` is not called after this. */
void worker_dismiss(struct worker *worker);
/* Counts as a use of that template. Returns false if it has gone. */
bool lineage_keep(struct daemon *daemon, uint64_t lineage);
/* False while its template is still loading the compiler. */
bool worker_has_started(const struct worker *worker);

#endif
