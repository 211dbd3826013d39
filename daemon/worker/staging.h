/*
 * Gives a compiler its source in stages, so that it can be paused and forked between them.
 *
 * The compiler is started on the first stage, followed by room for the rest, and with stand-ins for
 * the program's name and the name expressions. At a pause it has read no further than the text so
 * far. The next stage is then written into its own copy of the source, and with the last stage the
 * stand-ins are overwritten too. Whatever casts doubt on the result ends the job.
 */
#ifndef CUBIND_DAEMON_WORKER_STAGING_H
#define CUBIND_DAEMON_WORKER_STAGING_H

#include "compiler/run.h"

/* In the fork server, before it allocates. */
void staging_init(void);

/*
 * As compiler_run. `order` has the scale and the first stage, in the tags of proto/worker.h. At
 * each pause `next_stage` is called, and what it returns must last until it is called again.
 */
int staging_run(const struct loaded_compiler *compiler, struct request *request, struct span order,
		struct span (*next_stage)(void), struct buf *out);

/* At a pause: ends the job unless the state is fit for a program of any name. */
void staging_check(void);

/* For the hooks. What is at a path of this module's, after a pause if it is opened; or NULL. */
const struct file *staging_look_up(const char *path, bool opening);
void staging_note_header(struct span text);
void staging_note_getpid(void);

#endif
