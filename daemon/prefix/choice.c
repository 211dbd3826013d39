#include "daemon/prefix/choice.h"

#include <string.h>

void prefix_choice_begin(struct prefix_choice *choice, struct prefixes *prefixes,
			 const struct plan *plan)
{
	for (size_t stage = plan->count - 1; stage--;)
		for (struct list *link = prefixes->all.prev; link != &prefixes->all;
		     link = link->prev) {
			struct prefix *prefix = CONTAINER_OF(link, struct prefix, link);
			if (choice->count == COUNT_OF(choice->candidates) || !prefix->offered ||
			    memcmp(prefix->digest, plan->stages[stage].digest, DIGEST_SIZE) != 0)
				continue;
			prefix->refs++;
			choice->candidates[choice->count++] = (struct candidate){ prefix, stage };
		}
}

void prefix_choice_deinit(struct prefix_choice *choice)
{
	check_deinit(&choice->check);
	while (choice->count)
		prefix_unref(choice->candidates[--choice->count].prefix);
	choice->chosen = NULL;
}

/* After the check's trace has held. */
static bool inherit(const struct check *check, struct trace_writer *writer)
{
	for (size_t i = 0; i < check->trace->count; i++)
		if (!trace_writer_add(writer, check->trace->steps[i].path, check_stamp(check, i),
				      check->trace->steps[i].digest))
			return false;
	return true;
}

bool prefix_choice_choose(struct prefix_choice *choice, struct connection *client,
			  struct file_proxy *proxy)
{
	while (choice->next < choice->count && !choice->chosen) {
		const struct candidate *candidate = &choice->candidates[choice->next];
		if (!choice->checking)
			check_begin(&choice->check, &candidate->prefix->traces[choice->trace],
				    false);
		enum check_outcome outcome = check_run(&choice->check, client);
		choice->checking = outcome == CHECK_ASKED;
		if (outcome == CHECK_ASKED)
			return false;

		if (outcome == CHECK_DIFFERS || list_empty(&candidate->prefix->link) ||
		    !inherit(&choice->check,
			     choice->trace == PREFIX_USED ? &proxy->writer : &proxy->unused)) {
			file_proxy_deinit(proxy);
			*proxy = (struct file_proxy){ 0 };
			choice->trace = PREFIX_USED;
			choice->next++;
		} else if (++choice->trace == PREFIX_TRACES) {
			choice->chosen = candidate;
			proxy->bytes_traced = candidate->prefix->bytes_traced;
		}
	}
	return true;
}
