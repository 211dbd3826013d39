#include "client/entry/entry.h"

#include "client/cache/cache.h"
#include "client/cache/recorder.h"
#include "client/util/log.h"
#include "client/util/process.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <stdio.h>
#include <sys/param.h>

void entry_init(struct entry *entry, const struct compiler *compiler)
{
	*entry = (struct entry){ .compiler = compiler, .started_us = monotonic_us() };
	entry->request.kind = compiler_first_kind(compiler);
	root_map_init(&entry->roots, &entry->arena);
	entry_view_init(&entry->view, &entry->roots);
	if (parse_switch(process_variable("CUBIND_DISABLE")))
		entry_refuse(entry, BYPASS_DISABLED, "CUBIND_DISABLE is set");
}

void entry_deinit(struct entry *entry)
{
	rpc_reply_deinit(&entry->served);
	buf_deinit(&entry->maker.made);
	buf_deinit(&entry->trace);
	buf_deinit(&entry->view.shown);
	arena_deinit(&entry->arena);
}

bool entry_refuse(struct entry *entry, enum bypass bypass, const char *format, ...)
{
	va_list args;

	if (entry->refusal.bypass)
		return false;
	entry->refusal.bypass = bypass;
	va_start(args, format);
	vsnprintf(entry->refusal.why.text, sizeof(entry->refusal.why.text), format, args);
	va_end(args);
	return false;
}

static int ask(struct entry *entry, unsigned flags, const atomic_bool *cancel, struct why *why)
{
	struct paths paths = { .root_count = entry->roots.count };
	struct rpc_request rpc = { .canonical = &entry->request,
				   .files = &entry->view.view,
				   .paths = &paths,
				   .flags = flags | COMPILE_WANT_ENTRY,
				   .cancel = cancel,
				   .maker = &entry->maker };

	paths.roots = arena_array(&entry->arena, paths.root_count, sizeof(*paths.roots));
	if (entry->arena.failed)
		return why_set(why, FAILURE_LIMIT, "out of memory");
	if (request_check_limits(&entry->request, why) < 0)
		return FAILURE_LIMIT;
	for (size_t i = 0; i < paths.root_count; i++)
		paths.roots[i] = entry->roots.at[i].text;
	return rpc_compile(&rpc, &entry->served, why);
}

enum entry_state entry_look_up(struct entry *entry, unsigned flags, const atomic_bool *cancel)
{
	const char *changed = entry->view.view.why.text;
	struct why why;

	if (entry->refusal.bypass)
		return ENTRY_REFUSED;
	int r = ask(entry, flags, cancel, &why);
	if (r == FAILURE_ABSENT)
		return ENTRY_ABSENT;
	if (r == FAILURE_UNCACHEABLE)
		entry_refuse(entry, BYPASS_FILE, "%s changed during the compile",
			     *changed ? root_map_spell(&entry->roots, changed) : "a file");
	else if (r != 0)
		entry_refuse(entry, cache_bypass_for(r), "%s", why.text);
	else if (!fields_count(entry->served.result.encoded, RESULT_TAG_CLIENT_MADE))
		entry_refuse(entry, BYPASS_BUSY, "the daemon sent another kind of result");
	if (entry->maker.called) {
		entry->served.origin = ORIGIN_COMPILED;
		return ENTRY_LEASED;
	}
	return entry->refusal.bypass ? ENTRY_REFUSED : ENTRY_HIT;
}

void entry_add_step(struct entry *entry, const char *question, const char *virtual,
		    const struct observation *seen, bool read)
{
	static const uint8_t no_digest[DIGEST_SIZE];
	char path[2 * PATH_MAX];
	struct observation now;

	snprintf(path, sizeof(path), "%s%s", question, virtual);
	struct observation *kept = table_get(&entry->view.expected, span_of_text(path));
	if (kept && !read)
		return;
	if (seen)
		now = *seen;
	else
		entry_view_observe(&entry->view, path, false, &now);
	if (!kept)
		table_put(&entry->view.expected, &entry->arena, span_of_text(path),
			  ARENA_NEW(&entry->arena, now));
	else if (now.has_digest)
		*kept = now;

	enum path_kind kind = now.stamp.kind;
	if (kind == PATH_ODD || strlen(path) >= PATH_MAX)
		entry_refuse(entry, BYPASS_FILE, "%s is no regular file, or cannot be read",
			     root_map_spell(&entry->roots, path));
	if (kind == PATH_FILE && !read && !*question)
		kind = PATH_UNREAD;
	trace_put_step(&entry->trace, &(struct trace_step){ path, no_digest, kind, 0 });
}

void entry_put(struct entry *entry, struct buf *made)
{
	field_put(made, TAG_TRACE, buf_span(&entry->trace));
	field_put_terminated(made, TAG_CWD, entry->roots.at->text);
	if (made->failed || entry->trace.failed || entry->arena.failed)
		entry_refuse(entry, BYPASS_LIMIT, "out of memory");
	if (entry->refusal.bypass)
		buf_deinit(made);
}

void entry_count(struct entry *entry)
{
	const struct refusal *refusal = &entry->refusal;
	const struct rpc_reply *served = &entry->served;
	const char *spool = process_variable(RECORD_VARIABLE);
	uint64_t waited_us = monotonic_us() - entry->started_us;

	if (refusal->bypass) {
		cache_count_bypass(refusal->bypass);
		if (!entry->is_optional)
			cache_log_bypass(entry->compiler, entry->name, refusal->bypass,
					 refusal->why.text, waited_us);
		log_bypass(entry->compiler, entry->name, refusal->bypass, refusal->why.text);
		return;
	}
	/* A client that takes no lease asks only once it has compiled. */
	if (!entry->is_optional)
		cache_log_served(entry->compiler, served,
				 entry->maker.called ? MAX(waited_us, served->result.micros)
						     : waited_us);
	log_served(entry->compiler, entry->name, served->origin, served->result.status, waited_us);
	if (spool)
		recorder_add_entry(spool, entry->compiler, entry->name, served->entry,
				   &(struct buf){ 0 }, entry->is_optional);
}
