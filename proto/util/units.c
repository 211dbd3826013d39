#include "proto/util/units.h"

#include "proto/util/bytes.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LARGEST 4e18

/* Reads "12" or "12.5" and the blanks around it. Returns the rest, or NULL. */
static const char *read_decimal(const char *text, double *value)
{
	size_t digits = 0;
	double divisor = 1;

	*value = 0;
	for (text += strspn(text, " "); *text >= '0' && *text <= '9'; text++, digits++)
		*value = *value * 10 + (*text - '0');
	if (*text == '.') {
		for (text++; *text >= '0' && *text <= '9'; text++, digits++) {
			*value = *value * 10 + (*text - '0');
			divisor *= 10;
		}
	}
	*value /= divisor;
	return digits && digits < 20 ? text + strspn(text, " ") : NULL;
}

static bool store(double value, uint64_t *out)
{
	if (value > LARGEST)
		return false;
	*out = (uint64_t)value;
	return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "kmgtp";
	double value;
	const char *unit = read_decimal(text, &value);

	if (!unit)
		return false;
	const char *prefix = *unit ? strchr(prefixes, *unit | 0x20) : NULL;
	if (prefix) {
		value *= (double)(UINT64_C(1) << (10 * (prefix - prefixes + 1)));
		unit += (unit[1] | 0x20) == 'i' ? 2 : 1;
	}
	return (!*unit || strcasecmp(unit, "b") == 0) && store(value, bytes);
}

bool parse_duration(const char *text, uint64_t *milliseconds)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "", 1e3 },    { "ms", 1 },   { "s", 1e3 },  { "m", 6e4 },
		      { "min", 6e4 }, { "h", 36e5 }, { "d", 864e5 } };
	double value;
	const char *unit = read_decimal(text, &value);

	for (size_t i = 0; unit && i < COUNT_OF(units); i++)
		if (strcasecmp(unit, units[i].name) == 0)
			return store(value * units[i].ms + 0.001, milliseconds);
	return false;
}

bool parse_count(const char *text, uint64_t *count)
{
	size_t len = strlen(text);

	if (len == 0 || len > 18 || strspn(text, "0123456789") != len)
		return false;
	for (*count = 0; *text; text++)
		*count = *count * 10 + (uint64_t)(*text - '0');
	return true;
}

bool parse_switch(const char *text)
{
	static const char *const off[] = { "", "0", "no", "off", "false" };

	for (size_t i = 0; text && i < COUNT_OF(off); i++)
		if (strcasecmp(text, off[i]) == 0)
			return false;
	return text != NULL;
}

struct size_text format_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct size_text out;
	unsigned power = 0;

	while (power + 1 < COUNT_OF(units) && bytes >> (10 * (power + 1)))
		power++;
	unsigned whole = (unsigned)(bytes >> (10 * power));
	unsigned tenths = power ? (unsigned)((bytes >> (10 * power - 10)) % 1024) * 10 / 1024 : 0;
	if (tenths)
		snprintf(out.text, sizeof(out.text), "%u.%u %s", whole, tenths, units[power]);
	else
		snprintf(out.text, sizeof(out.text), "%u %s", whole, units[power]);
	return out;
}
