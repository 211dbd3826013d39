#include "daemon/explain/diff.h"

#include "daemon/util/alloc.h"
#include "proto/util/table.h"

#include <string.h>

struct comparison {
	struct report *report;
	const struct roots *roots;
	const struct trace *now;
	const struct trace *was;
	const char *stopped_at;
	const char *last_change;
	struct arena arena;
};

static const char *spelled(struct comparison *comparison, const struct trace_step *step)
{
	const char *kept = roots_spell(comparison->roots, step->path, &comparison->arena);

	return !kept ? "" : text_starts_with(kept, "./") ? kept + 2 : kept;
}

static bool is_file(const struct trace_step *step)
{
	return step->kind == PATH_FILE || step->kind == PATH_UNREAD;
}

/* A path is often looked at and then read. The table has the step that says the most. */
static void index_steps(struct table *table, const struct trace *trace)
{
	for (struct trace_step *step = trace->steps; step < trace->steps + trace->count; step++) {
		struct span path = span_of_text(step->path);
		if (step->digest)
			table_remove(table, path);
		if (!table_get(table, path))
			must_succeed(table_add(table, path, step));
	}
}

/* The file in which a search ended that had found nothing at `absent`; or NULL. */
static const struct trace_step *found_instead(const struct trace *trace,
					      const struct trace_step *absent)
{
	const struct trace_step *end = trace->steps + trace->count;

	for (const struct trace_step *step = absent + 1; step < end && step - absent < 256; step++)
		if (is_file(step))
			return strcmp(basename(step->path), basename(absent->path)) ? NULL : step;
	return NULL;
}

/* A root and its resolved form are often spelled alike. */
static void report_change(struct comparison *c, const char *what)
{
	if (!c->last_change || strcmp(c->last_change, what) != 0)
		report_add(c->report, MISSED_FILE_CHANGED, "%s changed", what);
	c->last_change = what;
}

static void compare_step(struct comparison *c, const struct trace_step *now,
			 const struct trace_step *was)
{
	const struct trace_step *other;

	if (now->digest && was->digest && memcmp(now->digest, was->digest, DIGEST_SIZE) != 0)
		report_change(c, spelled(c, now));
	else if (now->kind == was->kind || (is_file(now) && is_file(was)))
		return;
	else if (was->kind == PATH_ABSENT && is_file(now) && (other = found_instead(c->was, was)))
		report_add(c->report, MISSED_FILE_SHADOWED, "%s is now shadowed by %s",
			   spelled(c, other), spelled(c, now));
	else if (was->kind == PATH_ABSENT)
		report_add(c->report, MISSED_FILE_MOVED, "%s has appeared", spelled(c, now));
	else if (now->kind == PATH_ABSENT && is_file(was) && (other = found_instead(c->now, now)))
		report_add(c->report, MISSED_FILE_MOVED, "%s is gone, and %s is used",
			   spelled(c, now), spelled(c, other));
	else
		report_add(c->report, MISSED_FILE_MOVED, "%s %s", spelled(c, now),
			   now->kind == PATH_ABSENT	 ? "is gone"
			   : now->kind == PATH_DENIED	 ? "may no longer be looked at"
			   : was->kind == PATH_DENIED	 ? "may now be looked at"
			   : now->kind == PATH_DIRECTORY ? "is now a directory"
							 : "is now a file");
}

/* With the same contents everywhere, what is left is which paths are one file. */
static void compare_identities(struct comparison *c)
{
	for (size_t i = 0; i < c->now->count && i < c->was->count; i++) {
		const struct trace_step *now = &c->now->steps[i], *was = &c->was->steps[i];
		if (strcmp(now->path, was->path) != 0)
			break;
		if (now->same_as == was->same_as)
			continue;
		bool joined = now->same_as != i;
		report_add(c->report, MISSED_FILE_MOVED, "%s is %s the same as %s", spelled(c, now),
			   joined ? "now" : "no longer",
			   spelled(c, &c->now->steps[joined ? now->same_as : was->same_as]));
		return;
	}
	if (c->stopped_at)
		report_add(c->report, MISSED_FILE_CHANGED, "%s is not as it was",
			   spelled(c, &(struct trace_step){ .path = c->stopped_at }));
	else
		report_add(c->report, MISSED_FILE_MOVED, "the compile looked for other files");
}

void diff_traces(struct report *report, const struct trace *now, const struct trace *was,
		 const struct roots *roots, const char *stopped_at)
{
	struct comparison c = { report, roots, now, was, stopped_at, NULL, { 0 } };
	struct table present = { 0 }, past = { 0 };

	index_steps(&present, now);
	index_steps(&past, was);
	/* A directory that comes or goes with a header is not worth a word of its own. */
	for (int directories = 0; directories < 2 && report->count == 0; directories++) {
		for (const struct trace_step *step = now->steps; step < now->steps + now->count;
		     step++) {
			struct span path = span_of_text(step->path);
			const struct trace_step *earlier = table_get(&past, path);
			if (earlier && table_get(&present, path) == step &&
			    (directories || is_file(step) || is_file(earlier)))
				compare_step(&c, step, earlier);
		}
	}
	if (report->count == 0)
		compare_identities(&c);
	table_deinit(&present, NULL);
	table_deinit(&past, NULL);
	arena_deinit(&c.arena);
}
