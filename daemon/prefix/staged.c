#include "daemon/prefix/staged.h"

#include "proto/worker.h"

#include <sys/param.h>

/* Headers of fewer bytes than this are parsed in about the time that a prefix takes to fork. */
#define COSTLY_BYTES ((size_t)64 << 10)

static struct hint *hint_of(const struct staged *staged)
{
	struct prefixes *prefixes = staged->prefixes;

	return hint_get(&prefixes->hints, staged->hint_key, uv_now(prefixes->loop),
			prefixes->config->prefix_timeout);
}

void staged_begin(struct staged *staged, struct prefixes *prefixes, struct staging *staging,
		  const struct request *request, uint64_t principal)
{
	const struct cuts *cuts = &staging->cuts;
	struct moves moves;

	if (!cuts->count)
		return;
	staged->prefixes = prefixes;
	staged->staging = staging;
	staged->hint_key = hint_key(request, cuts, principal);

	struct hint *hint = hint_of(staged);
	unsigned restrictions = staging->restrictions | hint->restrictions;
	staged->repeats = hint->misses != 0;
	hint_note_miss(hint, request, cuts, &moves);
	if (restrictions & KEEP_WHOLE)
		return;
	if (restrictions & KEEP_ORDER || prefixes->config->without & SPEEDUP_HOIST)
		moves = (struct moves){ 0 };
	plan_init(&staged->plan, request, cuts, &moves,
		  restrictions & KEEP_NAME || cuts->needs_name);
	prefix_choice_begin(&staged->choice, prefixes, &staged->plan);
}

void staged_deinit(struct staged *staged)
{
	while (staged->made_count) {
		struct prefix *prefix = staged->made[--staged->made_count];
		if (!prefix->offered)
			prefix_drop(prefix);
		prefix_unref(prefix);
	}
	prefix_choice_deinit(&staged->choice);
	plan_deinit(&staged->plan);
}

bool staged_is_unfinished(const struct staged *staged)
{
	return staged->given < staged->plan.count;
}

int staged_fork(struct staged *staged, struct worker *worker)
{
	struct prefix *prefix = staged->choice.chosen->prefix;

	prefix_touch(prefix);
	staged->given = staged->choice.chosen->stage + 1;
	staged->bytes_kept = prefix->bytes_traced;
	return worker_fork(worker, &prefix->worker, &prefix->channel);
}

/* A small step beyond the latest prefix earns another only at the last cut of a recurring lead. */
static bool is_worth_keeping(const struct staged *staged, size_t bytes)
{
	size_t gain = bytes - staged->bytes_kept;

	if (gain >= MAX(COSTLY_BYTES, staged->bytes_kept / 4))
		return true;
	if (staged->given + 1 < staged->plan.count)
		return false;
	/* The compiler does not show which of the in-memory headers it reads. */
	gain += request_header_bytes(staged->plan.request);
	return gain >= COSTLY_BYTES || (staged->repeats && staged->bytes_kept);
}

void staged_keep(struct staged *staged, const struct file_proxy *proxy, const struct worker *worker,
		 struct channel *channel)
{
	if (!is_worth_keeping(staged, proxy->bytes_traced))
		return;
	staged->bytes_kept = proxy->bytes_traced;
	struct prefix *prefix =
		prefix_new(staged->prefixes, staged->plan.stages[staged->given - 1].digest, proxy,
			   worker, channel);
	if (prefix)
		staged->made[staged->made_count++] = prefix;
	/* Whether the headers used what was moved shows only in the result. */
	if (prefix && !moves_any(&staged->plan.moves))
		prefix_offer(prefix);
}

/* IR counts the lines that pauses add, and an option that is not known here may ask for it. */
static bool has_ir(const struct result *result)
{
	return result->parts[PART_LTOIR].len || result->parts[PART_OPTIXIR].len ||
	       result->parts[PART_TILEIR].len;
}

bool staged_accept(struct staged *staged, const struct result *result)
{
	if (!staged->staging)
		return true;
	if (staged_is_unfinished(staged) || (staged->plan.count && has_ir(result)) ||
	    (moves_any(&staged->plan.moves) && !moves_are_proven(result)))
		return false;
	for (size_t i = 0; i < staged->made_count; i++)
		prefix_offer(staged->made[i]);
	staged->prefixes->counters->values[COUNT_PREFIX_COMPILES] += staged->choice.chosen != NULL;

	struct hint *hint = hint_of(staged);
	if (hint->failing && result->status == 0)
		hint->restrictions = 0;
	hint->failing = result->status != 0 && (hint->failing || staged->staging->restrictions);
	return true;
}

void staged_restrict(struct staged *staged, int failure)
{
	const struct candidate *chosen = staged->choice.chosen;
	unsigned restriction = KEEP_WHOLE;

	if (failure == DOUBT_NAME && staged->plan.lead.name != staged->plan.request->name)
		restriction = KEEP_NAME;
	else if (failure == DOUBT_OTHER && moves_any(&staged->plan.moves))
		restriction = KEEP_ORDER;
	staged->staging->restrictions |= restriction;
	/* A try from a prefix of the whole lead costs little, and the rest may be at fault. */
	if (!chosen || chosen->stage + 2 < staged->plan.count)
		hint_of(staged)->restrictions |= restriction;
}
