#include "client/cache/run_stats.h"

#include "client/util/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void run_stats_append(const struct run_stats_entry *mark)
{
	const char *path = process_variable(RUN_STATS_VARIABLE);
	int fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;

	if (fd < 0)
		return;
	while (write(fd, mark, sizeof(*mark)) < 0 && errno == EINTR)
		;
	close(fd);
}
