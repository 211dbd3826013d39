/* Preloaded, it appends the name of each variable that a process asks for to the file "variables".
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* It must not allocate: cicc's own malloc calls it. */
char *getenv(const char *name)
{
	size_t len = strlen(name);
	struct iovec line[] = { { (void *)name, len }, { "\n", 1 } };
	int fd = open("variables", O_WRONLY | O_APPEND | O_CREAT, 0666);

	if (fd < 0 || writev(fd, line, 2) < 0)
		_exit(125);
	close(fd);
	for (char **each = environ; each && *each; each++)
		if (strncmp(*each, name, len) == 0 && (*each)[len] == '=')
			return *each + len + 1;
	return NULL;
}
