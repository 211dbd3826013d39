#include "daemon/pch/choice.h"

#include "daemon/pch/builder.h"
#include "daemon/pch/typedefs.h"
#include "proto/worker.h"

#include <string.h>

static uint64_t mark_name(const struct prefix_use *use, size_t cut)
{
	return use->cuts.at[cut].name ^ use->differences[cut];
}

static bool is_of_cut(const struct prefix *prefix, const struct cut *cut)
{
	return memcmp(prefix->digest, cut->digest, DIGEST_SIZE) == 0 &&
	       (!cut->hoists || typedefs_among(cut->lead, buf_span(&prefix->hoistable)));
}

void prefix_use_begin(struct prefix_use *use, struct prefixes *prefixes, const struct cuts *cuts,
		      uint64_t lineage)
{
	const struct list *ready = &prefixes->ready;

	if (!prefixes_enabled(prefixes))
		return;
	use->prefixes = prefixes;
	use->cuts = *cuts;
	for (size_t cut = use->cuts.count; cut--;)
		for (struct list *link = ready->prev; link != ready; link = link->prev) {
			struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
			if (use->count == COUNT_OF(use->candidates) || prefix->lineage != lineage ||
			    !is_of_cut(prefix, &use->cuts.at[cut]))
				continue;
			prefix->refs++;
			use->candidates[use->count++] = (struct candidate){ prefix, cut };
		}
}

void prefix_use_deinit(struct prefix_use *use)
{
	check_deinit(&use->check);
	snapshot_deinit(&use->snapshot);
	while (use->count)
		prefix_unref(use->candidates[--use->count].prefix);
	use->chosen = NULL;
}

/* Only a plain compile shows all the files of a prefix that is wanted. */
static bool longer_is_wanted(const struct prefix_use *use, const struct prefixes *prefixes,
			     size_t cut)
{
	if (prefixes->maker)
		return false;
	while (++cut < use->cuts.count)
		if (mark_get(prefixes, mark_name(use, cut)) == MARK_WANTED)
			return true;
	return false;
}

bool prefix_use_choose(struct prefix_use *use, struct client *client)
{
	for (; use->next < use->count; use->next++) {
		const struct candidate *candidate = &use->candidates[use->next];
		if (!use->checking) {
			if (longer_is_wanted(use, use->prefixes, candidate->cut))
				break;
			check_begin(&use->check, &candidate->prefix->trace,
				    use->next + 1 == use->count);
		}
		enum check_outcome outcome = check_run(&use->check, client);
		use->checking = outcome == CHECK_ASKED;
		if (outcome == CHECK_ASKED)
			return false;
		if (outcome == CHECK_HOLDS) {
			use->chosen = candidate;
			break;
		}
		if (!use->differences[candidate->cut])
			use->differences[candidate->cut] = check_difference(&use->check);
	}
	return true;
}

int prefix_use_put_order(struct prefix_use *use, const struct request *request, struct relay *relay,
			 struct buf *order)
{
	struct prefix *prefix = use->chosen->prefix;
	prefix_touch(prefix);
	cut_put_order(&use->cuts.at[use->chosen->cut], request, CUT_WHOLE, order);
	prefix_put_order(prefix, order);
	size_t opened = field_open(order, JOB_TAG_INHERITED);
	for (size_t i = 0; i < prefix->trace.count; i++)
		relay_inherit(relay, &prefix->trace.steps[i], check_stamp(&use->check, i),
			      prefix->sizes[i], order);
	field_close(order, opened);
	return prefix->image;
}

/* Whether a prefix for that cut has become ready since the job began. */
static bool overtaken(const struct prefix_use *use, const struct prefixes *prefixes, size_t cut)
{
	size_t unknown = 0;

	list_for_each (link, &prefixes->ready) {
		const struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
		bool known = !is_of_cut(prefix, &use->cuts.at[cut]);
		for (size_t i = 0; i < use->count; i++)
			known |= use->candidates[i].prefix == prefix;
		unknown += !known;
	}
	return unknown != 0;
}

static void learn_from_plain(struct prefix_use *use, struct submission *submission,
			     struct variant *made)
{
	struct prefixes *prefixes = use->prefixes;

	for (size_t cut = use->cuts.count; cut--;) {
		enum mark mark = mark_get(prefixes, mark_name(use, cut));
		if (overtaken(use, prefixes, cut))
			return;
		if (mark == MARK_NONE) {
			mark_set(prefixes, mark_name(use, cut), MARK_SEEN);
		} else if (mark != MARK_REFUSED) {
			if (!prefixes->maker)
				maker_start(prefixes, submission, made, &use->cuts.at[cut],
					    mark_name(use, cut), &use->snapshot);
			return;
		}
	}
}

void prefix_use_learn(struct prefix_use *use, struct submission *submission, struct variant *made,
		      const struct relay *relay)
{
	struct prefixes *prefixes = use->prefixes;

	if (use->chosen)
		prefixes->counters->values[COUNT_PREFIX_COMPILES]++;
	if (!use->cuts.count || made->failed || prefixes->closed)
		return;
	if (!use->chosen) {
		if (relay->bytes_traced + request_header_bytes(&submission->request) >=
		    PREFIX_COSTLY_BYTES)
			learn_from_plain(use, submission, made);
		return;
	}
	for (size_t cut = use->chosen->cut + 1;
	     cut < use->cuts.count && relay->bytes_traced >= PREFIX_COSTLY_BYTES; cut++)
		if (mark_get(prefixes, mark_name(use, cut)) != MARK_REFUSED)
			mark_set(prefixes, mark_name(use, cut), MARK_WANTED);
}
