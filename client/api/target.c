#include "client/api/target.h"

#include "client/util/error.h"
#include "client/api/args.h"
#include "client/gpu/device.h"
#include "compiler/options.h"

#include <string.h>

cubind_status target_settle(struct target *target, const char *text, const struct request *given,
			    struct attempt *attempt)
{
	struct why why;

	target->count = 0;
	target->native = false;
	bool in_options = option_find(given, OPTION_ARCH, NULL);
	if ((!text || !*text) && in_options)
		return CUBIND_OK;
	target->count = arch_parse_list(target->archs, text && *text ? text : "native", &why);
	if (target->count < 0)
		return args_status(target->count, &why);
	if (target->count > 1 && in_options)
		return error_set(CUBIND_E_INVALID,
				 "a list of archs cannot go with an -arch option");

	for (int i = 0; i < target->count; i++) {
		if (target->archs[i].number)
			continue;
		cubind_status status =
			attempt->gpu ? CUBIND_OK : device_current_arch(&attempt->gpu);
		if (status != CUBIND_OK)
			return error_set(status,
					 "%s; to compile without a GPU, give an arch such as sm_90",
					 cubind_last_error());
		target->archs[i].number = attempt->gpu;
		target->native = target->count == 1 && !in_options;
	}
	return CUBIND_OK;
}

bool target_apply(struct request *request, const struct arch *arch, const char *const *more,
		  size_t more_count, struct arena *arena)
{
	const char **options =
		arena_array(arena, request->option_count + more_count + 1, sizeof(*options));
	char *arch_option = arena_array(arena, sizeof("-arch=") + sizeof(struct arch_text), 1);
	size_t count = 0;

	if (!options || !arch_option)
		return false;
	if (arch) {
		stpcpy(stpcpy(arch_option, "-arch="), arch_format(*arch).text);
		options[count++] = arch_option;
	}
	for (size_t i = 0; i < request->option_count; i++)
		options[count++] = request->options[i];
	for (size_t i = 0; i < more_count; i++)
		options[count++] = more[i];
	request->options = options;
	request->option_count = count;
	return true;
}
