#include "proto/util/suggest.h"

#include <string.h>

#define WORD_MAX 48
/* A piece of a name, as "size" is of "max-size", counts as this many slips. */
#define PIECE_DISTANCE 3

static char folded(char letter)
{
	if (letter >= 'A' && letter <= 'Z')
		return (char)(letter - 'A' + 'a');
	return (char)(letter == '_' ? '-' : letter);
}

static bool fold(char word[WORD_MAX + 1], struct span text)
{
	if (text.len == 0 || text.len > WORD_MAX)
		return false;
	for (size_t i = 0; i < text.len; i++)
		word[i] = folded((char)text.data[i]);
	word[text.len] = 0;
	return true;
}

static size_t lesser(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Letters added, dropped, changed, or swapped with a neighbour. */
static size_t slips_between(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++)
		for (size_t j = 0; j <= b_len; j++) {
			size_t best = i + j;
			if (i && j)
				best = lesser(lesser(cost[i - 1][j], cost[i][j - 1]) + 1,
					      cost[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = lesser(best, cost[i - 2][j - 2] + 1U);
			cost[i][j] = (uint8_t)best;
		}
	return cost[a_len][b_len];
}

void suggest_consider(struct suggestion *suggestion, const char *name)
{
	char typed[WORD_MAX + 1], known[WORD_MAX + 1];
	size_t typed_len = suggestion->typed.len, known_len = strlen(name);

	if (!fold(typed, suggestion->typed) || !fold(known, span_of(name, known_len)))
		return;
	size_t distance = slips_between(typed, typed_len, known, known_len);
	size_t longer = typed_len > known_len ? typed_len : known_len;
	bool near =
		distance < lesser(typed_len, known_len) && distance <= lesser(1 + longer / 5, 3);

	if (!near && lesser(typed_len, known_len) >= 3 &&
	    (strstr(known, typed) || text_starts_with(typed, known))) {
		near = true;
		distance = PIECE_DISTANCE;
	}
	if (near && (!suggestion->name || distance < suggestion->distance)) {
		suggestion->name = name;
		suggestion->distance = distance;
	}
}
