#include "client/util/processor.h"

#include "proto/limits.h"

#include <string.h>
#include <sys/auxv.h>

#define CPUINFO "/proc/cpuinfo"

/*
 * GCC and Clang read these lines for every core, and a machine may have cores of two models. Each
 * is given once, so that the number of cores does not count.
 */
void processor_describe(struct buf *out)
{
	SCOPED(buf) cpuinfo = { 0 };

	buf_printf(out, "%lx %lx\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
	out->failed |= buf_read_file(&cpuinfo, CPUINFO, 16 * MIB) < 0 || !buf_text(&cpuinfo);
	for (char *rest = buf_text(&cpuinfo), *line; (line = strsep(&rest, "\n"));) {
		bool counts = text_starts_with(line, "CPU ") || text_starts_with(line, "Features");
		if (counts && !span_has(buf_span(out), line))
			buf_printf(out, "%s\n", line);
	}
}

bool processor_is_shown_by(const char *path)
{
	return strcmp(path, CPUINFO) == 0;
}
