#include "client/cli/util/terminal.h"

#include "client/util/process.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

bool terminal_is_capable(FILE *stream)
{
	const char *kind = process_variable("TERM");

	return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

void terminal_printf(enum colour colour, const char *format, ...)
{
	bool paint = colour && terminal_is_capable(stdout) && !process_variable("NO_COLOR");
	va_list args;

	if (paint)
		printf("\033[%dm", colour);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	if (paint)
		fputs("\033[0m", stdout);
}
