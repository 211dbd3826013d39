#include "compiler/stand_ins.h"

#include "compiler/source_text.h"
#include "proto/roots.h"

#include <stdlib.h>
#include <string.h>

#define PTX_STRING_MAX 256

/* NVIDIA's headers use __FILE__ only for messages, which show in the output if they are kept. */
static bool is_nvidias(const char *path)
{
	static const char *const folders[] = { "cuda/std/", "cuda/__", "cub/",
					       "thrust/",   "crt/",    "cooperative_groups",
					       NULL };

	for (const char *at = path; at; at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
		if (text_starts_with_any(at, folders))
			return true;
	return false;
}

unsigned stand_ins_scan(const char *path, struct span text)
{
	return path && is_nvidias(path) ? 0 : source_uses(text, ~0U);
}

unsigned stand_ins_scan_request(const struct request *request)
{
	unsigned uses = 0;

	for (size_t i = 0; i < request->option_count; i++)
		uses |= stand_ins_scan(NULL, span_of_text(request->options[i]));
	for (size_t i = 0; i < request->item_count; i++)
		uses |= stand_ins_scan(request->items[i].name, request->items[i].data);
	return uses;
}

static bool has_movable_root(struct span text)
{
	const uint8_t *end = text.data + text.len;

	for (const uint8_t *at = text.data;
	     text.len && (at = memmem(at, (size_t)(end - at), ROOT_PREFIX, strlen(ROOT_PREFIX)));
	     at++) {
		struct root_name root = root_name_parse(span_of(at, (size_t)(end - at)));
		if (root.depth &&
		    !text_starts_with((const char *)at + root.len, "/" GENERATED_NAME))
			return true;
	}
	return false;
}

static unsigned shown_in(struct span text)
{
	unsigned shown = has_movable_root(text) ? STAND_IN_PATHS : 0;

	if (span_has(text, "Jan  1 1970") || span_has(text, "00:00:00"))
		shown |= STAND_IN_CLOCK;
	return shown;
}

/* PTX spells a string as a list of numbers. */
static unsigned shown_in_ptx_strings(const char *ptx)
{
	char text[PTX_STRING_MAX + 1];
	unsigned shown = 0;

	for (const char *at = ptx; (at = strstr(at, "] = {"));) {
		size_t len = 0;
		at += strlen("] = ");
		for (char *end; len < PTX_STRING_MAX && (*at == '{' || *at == ','); at = end)
			text[len++] = (char)strtol(at + 1, &end, 10);
		text[len] = 0;
		shown |= shown_in(span_of(text, len));
	}
	return shown;
}

static bool has_movable_roots(const struct request *request)
{
	bool found = has_movable_root(span_of_text(request->name));

	for (size_t i = 0; i < request->option_count; i++)
		found |= has_movable_root(span_of_text(request->options[i]));
	return found;
}

unsigned stand_ins_used(const struct request *request, const struct result *result, unsigned uses)
{
	bool opaque = result->parts[PART_LTOIR].len || result->parts[PART_OPTIXIR].len;
	unsigned of_paths =
		SOURCE_USES_FILE_MACRO | SOURCE_USES_LOCATION | (opaque ? SOURCE_USES_ASSERT : 0);
	unsigned used = shown_in(result->parts[PART_CUBIN]) | shown_in(result->parts[PART_TILEIR]) |
			shown_in_ptx_strings((const char *)result->parts[PART_PTX].data);

	if (uses & SOURCE_USES_CLOCK)
		used |= STAND_IN_CLOCK;
	if ((uses & of_paths) && has_movable_roots(request))
		used |= STAND_IN_PATHS;
	return used;
}
