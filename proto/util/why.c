#include "proto/util/why.h"

#include <stdarg.h>
#include <stdio.h>

int why_set(struct why *why, int code, const char *format, ...)
{
	struct why next;
	va_list args;

	va_start(args, format);
	vsnprintf(next.text, sizeof(next.text), format, args);
	va_end(args);
	*why = next;
	return code;
}
