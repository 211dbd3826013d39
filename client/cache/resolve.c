#include "client/cache/resolve.h"

#include "client/fs/naming.h"
#include "compiler/stand_ins.h"
#include "proto/trace.h"

#include <errno.h>
#include <string.h>

enum naming {
	OWN_NAME,
	STAND_IN,
};

static int canonicalize(struct resolution *resolution, enum naming naming, enum path_mode mode,
			struct arena *arena)
{
	struct request request = *resolution->call->request;
	const char *cwd = resolution->cwd;

	if (naming == STAND_IN)
		request.name = name_stand_in(request.name, arena);
	int r = paths_virtualize(&resolution->paths, &resolution->canonical, &request,
				 resolution->call->build, mode, arena);
	if (r == 0 && cwd && resolution->paths.root_count)
		resolution->paths.roots[0] = span_of_text(strcmp(cwd, "/") ? cwd : "");
	else if (r == 0 && cwd)
		resolution->canonical.cwd = cwd;
	return r;
}

/* The enum source_use of the headers on disk that the entry's compile read; all, if in doubt. */
static unsigned scan_headers(struct rpc_request rpc)
{
	SCOPED(rpc_reply) again = { 0 };
	SCOPED(trace) trace = { 0 };
	unsigned uses = 0;
	struct why why;

	rpc.flags = COMPILE_LOOKUP_ONLY | COMPILE_ASK_REMOTE | COMPILE_WANT_TRACE;
	if (rpc_compile(&rpc, &again, &why) != 0 || trace_decode(&trace, again.trace) < 0)
		return ~0U;
	for (size_t i = 0; i < trace.count; i++) {
		SCOPED(buf) text = { 0 };
		struct stamp stamp;
		if (!trace.steps[i].digest)
			continue;
		rpc.files->read(rpc.files, trace.steps[i].path, &stamp, &text);
		if (stamp.kind != PATH_FILE || text.failed)
			return ~0U;
		uses |= stand_ins_scan(trace.steps[i].path, span_of_text(buf_text(&text)));
	}
	return uses;
}

/* An earlier release's result does not say, so its texts are scanned as a worker would. */
static unsigned stand_ins_of(const struct rpc_request *rpc, const struct result *result)
{
	const struct request *request = rpc->canonical;

	if (!request_type(request)->has_source)
		return 0;
	if (result->stand_ins >= 0)
		return (unsigned)result->stand_ins;
	return stand_ins_used(request, result,
			      stand_ins_scan_request(request) | scan_headers(*rpc) |
				      stand_ins_scan(NULL, span_of_text(request->source)));
}

static int look_up(struct resolution *resolution, enum naming naming, enum path_mode mode,
		   unsigned flags, struct rpc_reply *served, struct why *why)
{
	struct rpc_request rpc = { .canonical = &resolution->canonical,
				   .library = resolution->call->build->library,
				   .files = resolution->files,
				   .paths = &resolution->paths,
				   .flags = resolution->flags | flags,
				   .cancel = resolution->call->cancel };

	rpc_reply_deinit(served);
	resolution->files->trouble = 0;
	if (canonicalize(resolution, naming, mode, &served->arena) < 0)
		return why_set(why, -ENOMEM, "out of memory");
	int r = rpc_compile(&rpc, served, why);

	/* An include has climbed out of a virtual root; or may have, when the entry was made. */
	bool climbed = r == FAILURE_UNCACHEABLE
			       ? resolution->files->trouble == -EXDEV
			       : r == FAILURE_ABSENT && (resolution->flags & COMPILE_LOOKUP_ONLY);
	if (climbed && resolution->paths.root_count)
		return look_up(resolution, naming, PATHS_REAL, flags, served, why);
	unsigned used = r == 0 ? stand_ins_of(&rpc, &served->result) : 0;
	resolution->uses_clock = used & STAND_IN_CLOCK;
	if (resolution->uses_clock)
		return why_set(why, FAILURE_UNCACHEABLE, "it uses the date or the time");
	if (used && resolution->paths.root_count)
		return look_up(resolution, naming,
			       mode == PATHS_VIRTUAL ? PATHS_AS_GIVEN : PATHS_REAL, flags, served,
			       why);
	for (int part = PART_LOG; r == 0 && part <= PART_INFO_LOG; part++)
		served->result.parts[part] =
			paths_restore_log(&resolution->paths, served->result.parts[part]);
	return r;
}

/* The name may be less temporary than it looks, so an entry under it comes first. */
static int ask_with_stand_in(struct resolution *resolution, struct rpc_reply *served,
			     struct why *why)
{
	struct span *log = &served->result.parts[PART_LOG];
	int r = look_up(resolution, OWN_NAME, PATHS_VIRTUAL, COMPILE_HIT_ONLY, served, why);

	if (r != FAILURE_ABSENT)
		return r;
	r = look_up(resolution, STAND_IN, PATHS_VIRTUAL, 0, served, why);
	if (r == 0 && name_shows_in_outputs(&served->result))
		return look_up(resolution, OWN_NAME, PATHS_VIRTUAL, 0, served, why);
	if (r == 0)
		*log = name_restore_log(resolution->call->request->name, *log, &served->arena);
	return r;
}

int resolve(struct resolution *resolution, struct rpc_reply *served, struct why *why)
{
	const struct cache_call *call = resolution->call;
	int r = call->temporary_name && call->request->name && !call->real_paths
			? ask_with_stand_in(resolution, served, why)
			: look_up(resolution, OWN_NAME,
				  call->real_paths ? PATHS_REAL : PATHS_VIRTUAL, 0, served, why);

	/* Its logs may then still have virtual paths. */
	return r == 0 && served->arena.failed ? why_set(why, -ENOMEM, "out of memory") : r;
}
