#include "client/dropin/programs.h"

#include "client/util/process.h"
#include "proto/util/path.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A script or a link of that name, as ccache has, goes on to the real one, which is caught then. */
static bool is_the_real_program(const struct compiler *compiler)
{
	char running[PATH_MAX];

	return realpath("/proc/self/exe", running) &&
	       compiler_run_as(basename(running)) == compiler;
}

static bool is_part_of_parents_entry(void)
{
	const char *pid = process_variable(INSIDE_VARIABLE);

	return pid && strtol(pid, NULL, 10) == getppid();
}

/* cubinctl gets the program's own argv[0], and the program's path before its arguments. */
static void become_cubinctl(const char *path, char **argv)
{
	static const char *const near[] = { "../bin/cubinctl", "cubinctl" };
	const char *home = process_home();
	char cubinctl[PATH_MAX], here[PATH_MAX];
	size_t count = 0;

	while (argv[count])
		count++;
	char **command = home ? calloc(count + 2, sizeof(*command)) : NULL;
	if (!command)
		return;
	memcpy(command + 1, argv, count * sizeof(*argv));
	command[0] = argv[0];
	command[1] = strchr(path, '/') || path_join(here, ".", path) < 0 ? (char *)path : here;
	for (size_t i = 0; i < COUNT_OF(near); i++)
		if (path_join(cubinctl, home, near[i]) == 0)
			execv(cubinctl, command);
	free(command);
}

void programs_catch(char **argv)
{
	const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT: it is a pointer */
	const struct compiler *compiler = path ? compiler_run_as(basename(path)) : NULL;

	if (compiler && compiler_run_as(basename(argv[0])) == compiler &&
	    !is_part_of_parents_entry() && process_selects_run(compiler, argv + 1) &&
	    is_the_real_program(compiler))
		become_cubinctl(path, argv);
}
