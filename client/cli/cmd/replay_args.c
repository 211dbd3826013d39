#include "client/cli/cmd/replay_args.h"

#include "client/cli/cmd/spool.h"
#include "client/cli/util/cli.h"
#include "client/gpu/device.h"
#include "client/api/toolkits.h"

#include <stdlib.h>
#include <string.h>

bool replay_choice_has_arch(const struct replay_choice *choice, struct arch arch)
{
	for (size_t i = 0; i < choice->arch_count; i++)
		if (strcmp(arch_format(choice->archs[i]).text, arch_format(arch).text) == 0)
			return true;
	return false;
}

int replay_choose_archs(void *target, const char *list)
{
	struct replay_choice *choice = target;
	struct arch archs[ARCH_LIST_MAX];
	struct why why;
	int count = arch_parse_list(archs, list, &why);

	if (count < 0)
		return cli_usage_error("%s", why.text);
	for (int i = 0; i < count; i++) {
		if (!archs[i].number && device_current_arch(&archs[i].number) != CUBIND_OK)
			return cli_fail("%s; without a GPU, give an arch such as sm_90",
					cubind_last_error());
		if (replay_choice_has_arch(choice, archs[i]))
			continue;
		if (choice->arch_count == ARCH_LIST_MAX)
			return cli_usage_error("at most %d archs can be given", ARCH_LIST_MAX);
		choice->archs[choice->arch_count++] = archs[i];
	}
	return CLI_DONE;
}

int replay_choose_toolkit(void *target, const char *where)
{
	struct replay_choice *choice = target;

	return toolkits_get(where, &choice->toolkit) == CUBIND_OK
		       ? CLI_DONE
		       : cli_fail("%s", cubind_last_error());
}

int replay_choose_record(void *target, const char *path)
{
	struct replay_choice *choice = target;
	struct record *records =
		reallocarray(choice->records, choice->record_count + 1, sizeof(*records));
	struct why why;

	if (!records)
		return cli_fail("out of memory");
	choice->records = records;
	records[choice->record_count] = (struct record){ 0 };
	int r = record_open_and_warn(&records[choice->record_count], path, &why);
	records[choice->record_count++].path = path;
	return r < 0 ? cli_fail("%s", why.text) : CLI_DONE;
}

void replay_choice_deinit(struct replay_choice *choice)
{
	for (size_t i = 0; i < choice->record_count; i++)
		record_deinit(&choice->records[i]);
	free(choice->records);
}
