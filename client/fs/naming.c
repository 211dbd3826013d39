#include "client/fs/naming.h"

#include "compiler/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAND_IN "cubind_program_unnamed"
/* How PTX spells a string that holds its end. */
#define STAND_IN_AS_BYTES "95, 117, 110, 110, 97, 109, 101, 100"
#define DIGITS "0123456789"
#define DIGEST_MIN 32 /* hex digits: an MD5 */
#define RANDOM_HEX_MIN 12 /* the last group of a UUID */
#define RANDOM_NUMBER_MIN 5
#define MKSTEMP_LEN 6
#define EXTENSION_MAX 4

size_t name_digest_length(const char *name)
{
	const char *base = basename(name);
	size_t len = strspn(base, DIGITS "abcdef");

	return base > name && len >= DIGEST_MIN && (!base[len] || base[len] == '.') ? len : 0;
}

/* The base name less its extension. */
static struct span stem_of(const char *name)
{
	const char *base = basename(name), *dot = strrchr(base, '.');

	if (dot && (strlen(dot + 1) > EXTENSION_MAX || strpbrk(dot, DIGITS)))
		dot = NULL;
	return span_of(base, dot ? (size_t)(dot - base) : strlen(base));
}

static bool has_random_number(const char *base)
{
	for (const char *at = base; *at; at++)
		if (strspn(at, DIGITS "abcdefABCDEF") >= RANDOM_HEX_MIN)
			return true;
	for (const char *at = base; (at = strpbrk(at, DIGITS)); at += strspn(at, DIGITS)) {
		/* In a container, a pid is short. */
		long number = strtol(at, NULL, 10);
		if (strspn(at, DIGITS) >= RANDOM_NUMBER_MIN || number == getpid())
			return true;
	}
	return false;
}

/* mkstemp ends the stem with six letters and digits, and makes a file for its owner alone. */
static bool is_from_mkstemp(const char *name, struct span stem)
{
	size_t upper = 0, digits = 0;
	struct stat st;

	if (stem.len < MKSTEMP_LEN)
		return false;
	if (text_starts_with(basename(name), "tmp") && stem.len >= strlen("tmp") + MKSTEMP_LEN)
		return true;
	for (size_t i = stem.len - MKSTEMP_LEN; i < stem.len; i++) {
		if (!isalnum(stem.data[i]) && stem.data[i] != '_')
			return false;
		upper += isupper(stem.data[i]) != 0;
		digits += isdigit(stem.data[i]) != 0;
	}
	return upper > 1 || (upper && digits) ||
	       (stat(name, &st) == 0 && (st.st_mode & 0777) == (S_IRUSR | S_IWUSR));
}

bool name_looks_random(const char *name)
{
	return has_random_number(basename(name)) || is_from_mkstemp(name, stem_of(name));
}

bool name_is_temporary(const struct request *request)
{
	const char *name = request->name;

	if (!request_type(request)->has_source || !name || name_digest_length(name) ||
	    !name_looks_random(name))
		return false;
	for (size_t i = 0; i < request->item_count; i++)
		if (strcmp(basename(request->items[i].name), basename(name)) == 0)
			return false;
	/* It could compute with __FILE__; IR hides the name; and linked units need theirs. */
	return !strstr(request->source, "_FILE") && !option_find(request, OPTION_LTO, NULL) &&
	       !option_find(request, OPTION_OPTIX, NULL) &&
	       !option_find(request, OPTION_RELOCATABLE, NULL) &&
	       !option_find(request, OPTION_DEBUG_INFO, NULL);
}

const char *name_stand_in(const char *name, struct arena *arena)
{
	struct span stem = stem_of(name);
	const char *start = (const char *)stem.data;
	char *out = arena_array(arena, strlen(name) + sizeof(STAND_IN), 1);

	if (out)
		stpcpy(stpcpy(mempcpy(out, name, (size_t)(start - name)), STAND_IN),
		       start + stem.len);
	return out;
}

bool name_shows_in_outputs(const struct result *result)
{
	for (int part = PART_CUBIN; part < PART_COUNT; part++)
		if (span_has(result->parts[part], STAND_IN))
			return true;
	return strstr((const char *)result->parts[PART_PTX].data, STAND_IN_AS_BYTES) != NULL;
}

struct span name_restore_log(const char *name, struct span log, struct arena *arena)
{
	const char *at = (const char *)log.data, *end = at + log.len;
	struct span stem = stem_of(name);
	SCOPED(buf) out = { 0 };

	for (const char *found; (found = strstr(at, STAND_IN)); at = found + strlen(STAND_IN)) {
		buf_append(&out, at, (size_t)(found - at));
		buf_append(&out, stem.data, stem.len);
	}
	buf_append(&out, at, (size_t)(end - at));
	const char *copy = out.failed ? NULL : arena_copy(arena, buf_span(&out));
	arena->failed |= !copy;
	return copy ? span_of(copy, out.len) : log;
}
