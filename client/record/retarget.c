#include "client/record/retarget.h"

#include "compiler/options.h"

#include <string.h>

#define FIRST_WITH_A 90 /* sm_90a */
#define FIRST_WITH_F 100 /* sm_100f */

static const char **copy_options(struct request *request, size_t spare, struct arena *arena)
{
	const char **options = arena_array(arena, request->option_count + spare, sizeof(*options));

	for (size_t i = 0; options && i < request->option_count; i++)
		options[i] = request->options[i];
	if (options)
		request->options = options;
	return options;
}

static const char *with_value(const char *option, const struct option_use *use, const char *value,
			      struct arena *arena)
{
	return arena_printf(arena, "%.*s%s%s", (int)(use->value - option), option, value,
			    use->value + use->value_len);
}

static bool parse_value(const struct option_use *use, struct arch *arch)
{
	return use->role == OPTION_ARCH && use->value &&
	       arch_parse(arch, span_of(use->value, use->value_len)) && arch->number;
}

bool retarget_current_arch(const struct request *request, struct arch *arch)
{
	struct option_use use;

	return option_find(request, OPTION_ARCH, &use) && parse_value(&use, arch);
}

struct arch retarget_respell(struct arch recorded, struct arch target)
{
	target.ptx_only |= recorded.ptx_only;
	if (!target.suffix &&
	    target.number >= (recorded.suffix == 'f' ? FIRST_WITH_F : FIRST_WITH_A))
		target.suffix = recorded.suffix;
	return target;
}

void retarget_arch(struct request *request, struct arch target, struct arena *arena)
{
	const struct request recorded = *request;
	struct option_use use;
	struct arch last, each;

	if (!retarget_current_arch(request, &last))
		return;
	const char **options = copy_options(request, 0, arena);
	/* An earlier option with another number is a default that the program overrides. */
	for (size_t cursor = 0; options && option_next(&recorded, &cursor, &use);)
		if (parse_value(&use, &each) && each.number == last.number)
			options[use.last] =
				with_value(options[use.last], &use,
					   arch_format(retarget_respell(each, target)).text, arena);
}

static const char *dir_in_toolkit(const struct record_call *call, size_t option,
				  const struct toolkit *toolkit)
{
	for (size_t i = 0; i < call->toolkit_dir_count; i++) {
		const struct record_toolkit_dir *dir = &call->toolkit_dirs[i];
		for (size_t j = 0; dir->option == option && j < toolkit->include_count; j++)
			if (record_has_landmark(toolkit->include_options[j] + 2, dir->landmark))
				return toolkit->include_options[j] + 2;
	}
	return NULL;
}

void retarget_toolkit(struct request *request, const struct record_call *call,
		      const struct toolkit *toolkit, struct arena *arena)
{
	const struct request recorded = *request;
	const char **options = copy_options(request, toolkit->include_count, arena);
	struct option_use use;

	if (!options)
		return;
	for (size_t cursor = 0; option_next(&recorded, &cursor, &use);) {
		const char *dir = use.role == OPTION_INCLUDE_DIR && use.value
					  ? dir_in_toolkit(call, use.last, toolkit)
					  : NULL;
		if (dir)
			options[use.last] = with_value(options[use.last], &use, dir, arena);
	}
	request->option_count -= call->default_includes;
	for (size_t i = 0; call->has_default_includes && i < toolkit->include_count; i++)
		options[request->option_count++] = toolkit->include_options[i];
}

void retarget_input(struct request_item *item, struct span output, enum result_part part,
		    struct arena *arena)
{
	size_t nuls = item->data.len - record_output_stem(item->data, part).len;
	struct span stem = record_output_stem(output, part);
	uint8_t *data = arena_array(arena, stem.len + nuls + 1, 1);

	if (!data)
		return;
	memcpy(data, stem.data, stem.len);
	item->data = span_of(data, stem.len + nuls);
}
