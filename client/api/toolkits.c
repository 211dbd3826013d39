#include "client/api/toolkits.h"

#include "client/util/error.h"
#include "client/util/process.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct known_toolkit {
	struct known_toolkit *next;
	struct toolkit *toolkit;
	bool searched; /* `where` is then CUDA_HOME at the time, which a program may change */
	char where[];
};

/* Only grows, at the front, so readers need no lock. Failures are not remembered. */
static struct known_toolkit *_Atomic known;

/* For a process that can reach no file, as after chroot. The search is tried again next time. */
static const struct toolkit *loaded_toolkit(void)
{
	static struct toolkit *_Atomic loaded;
	struct toolkit *found = loaded ? NULL : toolkit_of_loaded();

	if (found && !atomic_compare_exchange_strong(&loaded, &(struct toolkit *){ NULL }, found))
		toolkit_free(found);
	return loaded;
}

cubind_status toolkits_get(const char *where, const struct toolkit **out)
{
	char expanded[PATH_MAX];
	struct why why;

	if (!where || !*where)
		where = process_path_variable("CUBIND_TOOLKIT", expanded);
	const char *label = where ? where : process_variable("CUDA_HOME");
	if (!label)
		label = "";
	for (struct known_toolkit *each = known; each; each = each->next) {
		if (each->searched == !where && strcmp(each->where, label) == 0) {
			*out = each->toolkit;
			return CUBIND_OK;
		}
	}

	struct known_toolkit *entry = calloc(1, sizeof(*entry) + strlen(label) + 1);
	if (!entry)
		return error_no_memory();
	int r = toolkit_find(&entry->toolkit, where, process_home(), &why);
	if (r < 0) {
		free(entry);
		if (!where && (*out = loaded_toolkit()))
			return CUBIND_OK;
		return error_set(r == -ENOMEM ? CUBIND_E_NO_MEMORY : CUBIND_E_TOOLKIT, "%s",
				 why.text);
	}
	entry->searched = !where;
	memcpy(entry->where, label, strlen(label) + 1);
	*out = entry->toolkit;
	entry->next = known;
	while (!atomic_compare_exchange_weak(&known, &entry->next, entry))
		;
	return CUBIND_OK;
}
