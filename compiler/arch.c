#include "compiler/arch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool skip(const char **text, const char *prefix)
{
	bool found = strncasecmp(*text, prefix, strlen(prefix)) == 0;

	*text += found ? strlen(prefix) : 0;
	return found;
}

bool arch_parse(struct arch *arch, struct span text)
{
	char copy[32] = "";
	const char *at = copy;

	*arch = (struct arch){ 0 };
	if (text.len == 0 || text.len >= sizeof(copy))
		return false;
	memcpy(copy, text.data, text.len);
	at += strspn(at, " ");
	if (!skip(&at, "native")) {
		arch->ptx_only = skip(&at, "compute");
		if (arch->ptx_only || skip(&at, "sm"))
			skip(&at, "_");
		for (; *at >= '0' && *at <= '9' && arch->number < 1000; at++)
			arch->number = arch->number * 10 + (*at - '0');
		if (at[0] == '.' && at[1] >= '0' && at[1] <= '9') {
			arch->number = arch->number * 10 + (at[1] - '0');
			at += 2;
		}
		if (arch->number < 10 || arch->number > 999)
			return false;
		if (skip(&at, "a"))
			arch->suffix = 'a';
		else if (skip(&at, "f"))
			arch->suffix = 'f';
	}
	return at + strspn(at, " ") == copy + text.len;
}

int arch_parse_list(struct arch archs[ARCH_LIST_MAX], const char *text, struct why *why)
{
	int count = 0;

	do {
		size_t len = strcspn(text, ",;");
		struct arch arch;
		if (!arch_parse(&arch, span_of(text, len)))
			return why_set(
				why, -EINVAL,
				"\"%.*s\" is not an arch; write sm_90, sm_90a, compute_90, 90, "
				"9.0 or native",
				len < 64 ? (int)len : 64, text);
		text += len;

		bool repeat = false;
		for (int i = 0; i < count; i++)
			repeat |= archs[i].number == arch.number &&
				  archs[i].suffix == arch.suffix &&
				  archs[i].ptx_only == arch.ptx_only;
		if (repeat)
			continue;
		if (count == ARCH_LIST_MAX)
			return why_set(why, -EINVAL, "a list holds at most %d archs",
				       ARCH_LIST_MAX);
		archs[count++] = arch;
	} while (*text++);
	return count;
}

struct arch_text arch_format(struct arch arch)
{
	struct arch_text out;

	snprintf(out.text, sizeof(out.text), "%s_%d%.1s", arch.ptx_only ? "compute" : "sm",
		 arch.number % 1000, &arch.suffix);
	return out;
}

/* Cubins for these run on that very chip alone, and it runs no other's. */
static bool is_tegra(long number)
{
	static const int tegras[] = { 53, 62, 72, 87, 88, 101, 110 };

	for (size_t i = 0; i < COUNT_OF(tegras); i++)
		if (number == tegras[i])
			return true;
	return false;
}

/* `gpu` itself if it is known; else the highest known arch below it that is no Tegra's; or 0. */
static int highest_up_to(int gpu, const char *known)
{
	int best = 0;

	for (char *rest;; known = rest) {
		long each = strtol(known, &rest, 10);
		if (rest == known)
			return best;
		if (each > best && (each == gpu || (each < gpu && !is_tegra(each))))
			best = (int)each;
	}
}

bool arch_is_known(int number, const char *known)
{
	return highest_up_to(number, known) == number;
}

bool arch_compatible(struct arch *best, int gpu, const char *known)
{
	int number = highest_up_to(gpu, known);
	bool runs_cubin = number == gpu || (number / 10 == gpu / 10 && !is_tegra(gpu));

	*best = (struct arch){ .number = number, .ptx_only = !runs_cubin };
	return number != 0;
}
