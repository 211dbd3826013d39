/* The system calls by which a process meets files, and a seccomp filter that stops it at those. */
#ifndef CUBIND_CLIENT_PROGRAM_FILTER_H
#define CUBIND_CLIENT_PROGRAM_FILTER_H

#include <stdint.h>

#define NONE (-1)
#define NR_FOREIGN 0x40000000 /* those of x32, from here on */

enum action {
	OPEN,
	STAT,
	LSTAT,
	ACCESS,
	READLINK,
	EXECUTE,
	LIST,
	CHDIR,
	CREATE,
	MKDIR,
	MODIFY,
	REMOVE,
	RENAME, /* the new name's arguments follow the old one's */
	WRITE,
	WRITEV,
	WRITE_OTHERWISE,
	CONNECT,
	TRACE, /* ptrace, or a clone that escapes it: neither can work under the tracer */
	UNTRACEABLE,
};

/* The last three are indexes of arguments, or NONE. */
struct syscall_rule {
	uint32_t number;
	enum action action;
	int fd;
	int path;
	int flags;
};

/* NULL for a call of another ABI. */
const struct syscall_rule *filter_rule_for(long number);

/* In the process to be traced. It lasts for all its descendants, which need a tracer from then on.
 */
int filter_install(void);

struct sock_fprog;
/* The same for any filter. Returns 0 or -errno. */
int filter_load(const struct sock_fprog *filter);

#endif
