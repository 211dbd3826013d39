#include "daemon/prefix/hints.h"

#include "daemon/util/digest.h"

#include <string.h>

/* In-memory headers are left out, as some programs add one with each try. */
uint64_t hint_key(const struct request *request, const struct cuts *cuts, uint64_t principal)
{
	uint64_t key = short_digest_of(span_of(&principal, sizeof(principal)),
				       span_of_text(request->compiler));
	struct macros macros;

	macros_find(&macros, request);
	for (size_t i = 0, next = 0; i < request->option_count; i++) {
		bool is_macro = next < macros.count && macros.at[next].option == i;
		key = short_digest_of(span_of(&key, sizeof(key)),
				      is_macro ? macros.at[next++].name
					       : span_of_text(request->options[i]));
	}
	return key ^ cuts->lead;
}

struct hint *hint_get(struct hints *hints, uint64_t key, uint64_t now_ms, uint64_t lifetime_ms)
{
	struct hint *hint = &hints->at[key % COUNT_OF(hints->at)];

	if (hint->key != key || now_ms >= hint->until_ms)
		*hint = (struct hint){ .key = key };
	/* Restrictions run out even while the lead is in use, as its headers may have changed. */
	if (!hint->restrictions)
		hint->until_ms = now_ms + lifetime_ms;
	return hint;
}

static void note_macros(struct hint *hint, struct macros *macros)
{
	size_t all = macros->count;

	macros->count = 0;
	for (size_t i = 0; i < all; i++) {
		uint32_t value = (uint32_t)short_digest_of(macros->at[i].value, span_of(NULL, 0));
		if (!hint->misses)
			hint->values[i] = value;
		hint->varied |= (uint32_t)(value != hint->values[i]) << i;
		if (hint->varied >> i & 1)
			macros->at[macros->count++] = macros->at[i];
	}
}

/* One prefix serves every group whose names are among those that it guards. */
static void note_typedefs(struct hint *hint, const char *names)
{
	char *known = hint->typedef_names;

	if (strlen(known) + strlen(names) >= sizeof(hint->typedef_names))
		*known = 0;
	for (const char *at = names; *at; at = strchr(at, ' ') + 1) {
		struct span name = word_at(at);
		const char *each = known;
		while (*each && !span_equal(word_at(each), name))
			each = strchr(each, ' ') + 1;
		if (!*each)
			stpcpy(mempcpy(strchr(known, 0), name.data, name.len), " ");
	}
}

void hint_note_miss(struct hint *hint, const struct request *request, const struct cuts *cuts,
		    struct moves *moves)
{
	*moves = (struct moves){ 0 };
	macros_find(&moves->macros, request);
	note_macros(hint, &moves->macros);
	note_typedefs(hint, cuts->typedefs.names);
	if (cuts->typedefs.includes_end)
		memcpy(moves->typedef_names, hint->typedef_names, sizeof(moves->typedef_names));
	hint->misses++;
}
