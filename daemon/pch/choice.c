#include "daemon/pch/choice.h"

#include "daemon/pch/builder.h"
#include "daemon/pch/typedefs.h"
#include "proto/worker.h"

#include <string.h>

static uint64_t mark_name(const struct prefix_choice *choice, size_t cut)
{
	return choice->cuts.at[cut].name ^ choice->differences[cut];
}

static bool is_of_cut(const struct prefix *prefix, const struct cut *cut)
{
	return memcmp(prefix->digest, cut->digest, DIGEST_SIZE) == 0 &&
	       (!cut->hoists || typedefs_among(cut->lead, buf_span(&prefix->hoistable)));
}

void prefix_choice_begin(struct prefix_choice *choice, struct prefixes *prefixes,
			 const struct cuts *cuts, uint64_t server_id)
{
	const struct list *ready = &prefixes->ready;

	if (!prefixes_enabled(prefixes))
		return;
	choice->prefixes = prefixes;
	choice->cuts = *cuts;
	for (size_t cut = choice->cuts.count; cut--;)
		for (struct list *link = ready->prev; link != ready; link = link->prev) {
			struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
			if (choice->count == COUNT_OF(choice->candidates) ||
			    prefix->server_id != server_id ||
			    !is_of_cut(prefix, &choice->cuts.at[cut]))
				continue;
			prefix->refs++;
			choice->candidates[choice->count++] = (struct candidate){ prefix, cut };
		}
}

void prefix_choice_deinit(struct prefix_choice *choice)
{
	check_deinit(&choice->check);
	snapshot_deinit(&choice->snapshot);
	while (choice->count)
		prefix_unref(choice->candidates[--choice->count].prefix);
	choice->chosen = NULL;
}

/* Only a plain compile shows all the files of a prefix that is wanted. */
static bool longer_is_wanted(const struct prefix_choice *choice, const struct prefixes *prefixes,
			     size_t cut)
{
	if (prefixes->builder)
		return false;
	while (++cut < choice->cuts.count)
		if (mark_get(prefixes, mark_name(choice, cut)) == MARK_WANTED)
			return true;
	return false;
}

bool prefix_choice_choose(struct prefix_choice *choice, struct connection *client)
{
	for (; choice->next < choice->count; choice->next++) {
		const struct candidate *candidate = &choice->candidates[choice->next];
		if (!choice->checking) {
			if (longer_is_wanted(choice, choice->prefixes, candidate->cut))
				break;
			check_begin(&choice->check, &candidate->prefix->trace,
				    choice->next + 1 == choice->count);
		}
		enum check_outcome outcome = check_run(&choice->check, client);
		choice->checking = outcome == CHECK_ASKED;
		if (outcome == CHECK_ASKED)
			return false;
		if (outcome == CHECK_HOLDS) {
			choice->chosen = candidate;
			break;
		}
		if (!choice->differences[candidate->cut])
			choice->differences[candidate->cut] = check_difference(&choice->check);
	}
	return true;
}

int prefix_choice_put_order(struct prefix_choice *choice, const struct request *request,
			    struct file_proxy *proxy, struct buf *order)
{
	struct prefix *prefix = choice->chosen->prefix;
	prefix_touch(prefix);
	cut_put_order(&choice->cuts.at[choice->chosen->cut], request, CUT_WHOLE, order);
	prefix_put_order(prefix, order);
	size_t opened = field_open(order, JOB_TAG_INHERITED);
	for (size_t i = 0; i < prefix->trace.count; i++)
		file_proxy_inherit(proxy, &prefix->trace.steps[i], check_stamp(&choice->check, i),
				   prefix->sizes[i], order);
	field_close(order, opened);
	return prefix->image;
}

/* Whether a prefix for that cut has become ready since the job began. */
static bool overtaken(const struct prefix_choice *choice, const struct prefixes *prefixes,
		      size_t cut)
{
	size_t unknown = 0;

	list_for_each (link, &prefixes->ready) {
		const struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
		bool known = !is_of_cut(prefix, &choice->cuts.at[cut]);
		for (size_t i = 0; i < choice->count; i++)
			known |= choice->candidates[i].prefix == prefix;
		unknown += !known;
	}
	return unknown != 0;
}

static void learn_from_plain(struct prefix_choice *choice, struct submission *submission,
			     struct variant *made)
{
	struct prefixes *prefixes = choice->prefixes;

	for (size_t cut = choice->cuts.count; cut--;) {
		enum mark mark = mark_get(prefixes, mark_name(choice, cut));
		if (overtaken(choice, prefixes, cut))
			return;
		if (mark == MARK_NONE) {
			mark_set(prefixes, mark_name(choice, cut), MARK_SEEN);
		} else if (mark != MARK_REFUSED) {
			if (!prefixes->builder)
				builder_start(prefixes, submission, made, &choice->cuts.at[cut],
					      mark_name(choice, cut), &choice->snapshot);
			return;
		}
	}
}

void prefix_choice_learn(struct prefix_choice *choice, struct submission *submission,
			 struct variant *made, const struct file_proxy *proxy)
{
	struct prefixes *prefixes = choice->prefixes;

	if (choice->chosen)
		prefixes->counters->values[COUNT_PREFIX_COMPILES]++;
	if (!choice->cuts.count || made->failed || prefixes->closed)
		return;
	if (!choice->chosen) {
		if (proxy->bytes_traced + request_header_bytes(&submission->request) >=
		    PREFIX_COSTLY_BYTES)
			learn_from_plain(choice, submission, made);
		return;
	}
	for (size_t cut = choice->chosen->cut + 1;
	     cut < choice->cuts.count && proxy->bytes_traced >= PREFIX_COSTLY_BYTES; cut++)
		if (mark_get(prefixes, mark_name(choice, cut)) != MARK_REFUSED)
			mark_set(prefixes, mark_name(choice, cut), MARK_WANTED);
}
