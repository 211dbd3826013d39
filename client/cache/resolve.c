#include "client/cache/resolve.h"

#include "client/fs/naming.h"

#include <errno.h>
#include <string.h>

enum naming {
	OWN_NAME,
	STAND_IN,
};

static int canonicalize(struct resolution *resolution, enum naming naming, bool real,
			struct arena *arena)
{
	struct request request = *resolution->call->request;
	const char *cwd = resolution->cwd;

	if (naming == STAND_IN)
		request.name = name_stand_in(request.name, arena);
	int r = paths_virtualize(&resolution->paths, &resolution->canonical, &request,
				 resolution->call->build, real, arena);
	if (r == 0 && cwd && resolution->paths.root_count)
		resolution->paths.roots[0] = span_of_text(strcmp(cwd, "/") ? cwd : "");
	else if (r == 0 && cwd)
		resolution->canonical.cwd = cwd;
	return r;
}

static int look_up(struct resolution *resolution, enum naming naming, bool real, unsigned flags,
		   struct rpc_reply *served, struct why *why)
{
	struct rpc_request rpc = { .canonical = &resolution->canonical,
				   .library = resolution->call->build->library,
				   .files = resolution->files,
				   .paths = &resolution->paths,
				   .flags = resolution->flags | flags,
				   .cancel = resolution->call->cancel };

	rpc_reply_deinit(served);
	*served = (struct rpc_reply){ 0 };
	resolution->files->trouble = 0;
	if (canonicalize(resolution, naming, real, &served->arena) < 0)
		return why_set(why, -ENOMEM, "out of memory");
	int r = rpc_compile(&rpc, served, why);

	/* An include has climbed out of a virtual root; or may have, when the entry was made. */
	bool climbed = r == FAILURE_UNCACHEABLE
			       ? resolution->files->trouble == -EXDEV
			       : r == FAILURE_ABSENT && (resolution->flags & COMPILE_LOOKUP_ONLY);
	if (climbed && resolution->paths.root_count)
		return look_up(resolution, naming, true, flags, served, why);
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
	int r = look_up(resolution, OWN_NAME, false, COMPILE_HIT_ONLY, served, why);

	if (r != FAILURE_ABSENT)
		return r;
	r = look_up(resolution, STAND_IN, false, 0, served, why);
	if (r == 0 && name_shows_in_outputs(&served->result))
		return look_up(resolution, OWN_NAME, false, 0, served, why);
	if (r == 0)
		*log = name_restore_log(resolution->call->request->name, *log, &served->arena);
	return r;
}

int resolve(struct resolution *resolution, struct rpc_reply *served, struct why *why)
{
	const struct cache_call *call = resolution->call;

	if (call->temporary_name && call->request->name && !call->real_paths)
		return ask_with_stand_in(resolution, served, why);
	return look_up(resolution, OWN_NAME, call->real_paths, 0, served, why);
}
