#include "client/cli/util/progress.h"

#include "client/cli/util/terminal.h"
#include "proto/util/clock.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_US 100000
#define BAR_MAX 40

void progress_init(struct progress *bar)
{
	*bar = (struct progress){ .wanted = terminal_is_capable(stderr),
				  .started_us = monotonic_us() };
}

static int terminal_width(void)
{
	struct winsize size;

	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void progress_show(struct progress *bar, size_t done, size_t total, double fraction)
{
	uint64_t now = monotonic_us();
	char cells[BAR_MAX + 1] = "", figures[96];

	if (!bar->wanted || (bar->shown && now - bar->drawn_us < REDRAW_US && done < total))
		return;
	int len = snprintf(figures, sizeof(figures), "%zu/%zu", done, total);
	if (fraction > 0) {
		double elapsed = (double)(now - bar->started_us) / 1e6;
		uint64_t left = (uint64_t)(elapsed * (1 - fraction) / fraction + 0.5);
		len += snprintf(figures + len, sizeof(figures) - (size_t)len, "  %u:%02u left",
				(unsigned)(left / 60), (unsigned)(left % 60));
	}
	/* A line that wrapped could not be drawn over. */
	int width = terminal_width() - len - (int)sizeof("[] ");
	width = width > BAR_MAX ? BAR_MAX : width;
	for (int i = 0; i < width; i++)
		cells[i] = i + 1 <= fraction * width ? '#' : '-';
	fprintf(stderr, "\r[%s] %s\033[K", cells, figures);
	bar->shown = true;
	bar->drawn_us = now;
}

void progress_erase(struct progress *bar)
{
	if (bar->shown)
		fputs("\r\033[K", stderr);
	bar->shown = false;
}
