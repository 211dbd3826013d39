#include "client/dropin/service.h"

#include "client/rpc/rpc.h"
#include "client/util/run.h"

#include <errno.h>
#include <link.h>
#include <string.h>

static int is_for_cuda(struct dl_phdr_info *object, size_t size, void *unused)
{
	static const char *const names[] = { "libcuda", "libnvrtc", "libnvJitLink", "libcubind.so",
					     NULL };

	(void)size, (void)unused;
	return text_starts_with_any(basename(object->dlpi_name), names);
}

void service_notice(char **argv)
{
	int saved_errno = errno;

	if (!text_starts_with(basename(argv[0]), "python") && !dl_iterate_phdr(is_for_cuda, NULL))
		run_begin_when_needed(argv);
	else if (run_begin_unless_inherited(argv))
		rpc_start_ahead();
	errno = saved_errno;
}
