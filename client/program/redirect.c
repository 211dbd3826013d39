#include "client/program/redirect.h"

#include "client/program/overlay.h"
#include "client/program/supervise.h"
#include "client/program/tracee.h"
#include "proto/util/path.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUMBERS_MAX 512 /* every call of filter.c is below it */
#define OWN_STOP 1 /* where two filters ask for a stop, the data is the later one's */
#define RED_ZONE 128 /* below the stack pointer, a function may keep data */
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define RETURN(value) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, value))

/* A call that has been entered, and needs something done at its exit. */
struct pending {
	struct syscall call; /* with the arguments that its caller gave */
	bool is_open;
	int buffer; /* the index of the argument that it writes a path to; or NONE */
};

static const char *scratch;
static struct table pendings; /* by pid */
static struct arena arena;
static volatile sig_atomic_t launcher;

const char *redirect_scratch(void)
{
	return scratch;
}

/* ---- Registers and memory ---- */

struct registers {
	struct user_regs_struct all;
	struct register_places at;
};

static bool transfer_registers(pid_t pid, struct registers *registers, bool set)
{
	struct iovec vector = { &registers->all, sizeof(registers->all) };

	return ptrace(set ? PTRACE_SETREGSET : PTRACE_GETREGSET, pid, NT_PRSTATUS, &vector) == 0;
}

static bool get_registers(pid_t pid, struct registers *out)
{
	out->at = abi_places_in(&out->all);
	return transfer_registers(pid, out, false);
}

/* Unlike process_vm_writev, this makes a stack grow. */
static bool write_memory(pid_t pid, uint64_t address, struct span bytes)
{
	for (size_t at = 0, taken; at < bytes.len; at += taken) {
		size_t skipped = (address + at) % sizeof(long);
		uint64_t aligned = address + at - skipped;
		long word = 0;
		taken = sizeof(word) - skipped < bytes.len - at ? sizeof(word) - skipped
								: bytes.len - at;
		if (taken < sizeof(word))
			word = ptrace(PTRACE_PEEKDATA, pid, aligned, NULL);
		memcpy((char *)&word + skipped, bytes.data + at, taken);
		if (ptrace(PTRACE_POKEDATA, pid, aligned, word) < 0)
			return false;
	}
	return true;
}

/* ---- A call's entry ---- */

static unsigned flags_of(const struct syscall_rule *rule, const struct syscall *call)
{
	int flags = rule->flags == NONE ? 0 : (int)call->arguments[rule->flags];

	switch (rule->action) {
	case OPEN:
		if ((flags & O_CREAT) && (flags & O_EXCL))
			return OVERLAY_WRITE | OVERLAY_EXCLUSIVE | OVERLAY_NOFOLLOW;
		return (flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? OVERLAY_WRITE : 0) |
		       (flags & O_NOFOLLOW ? OVERLAY_NOFOLLOW : 0);
	case STAT:
		return flags & AT_SYMLINK_NOFOLLOW ? OVERLAY_NOFOLLOW : 0;
	case LSTAT:
	case READLINK:
		return OVERLAY_NOFOLLOW;
	case CREATE:
	case MODIFY:
		return OVERLAY_WRITE;
	case MKDIR:
		return OVERLAY_WRITE | OVERLAY_EXCLUSIVE | OVERLAY_NOFOLLOW;
	case REMOVE:
	case RENAME:
		return OVERLAY_WRITE | OVERLAY_NOFOLLOW;
	default:
		return 0;
	}
}

/* The path that the call names, made absolute; or "" if it names none. Returns 0 or -errno. */
static int read_path(pid_t pid, const struct syscall_rule *rule, const uint64_t *arguments,
		     char path[PATH_MAX])
{
	int fd = rule->fd == NONE ? AT_FDCWD : (int)arguments[rule->fd];
	char name[PATH_MAX], link[48], dir[PATH_MAX] = "";

	if (!tracee_read_text(NULL, pid, arguments[rule->path], name))
		return -EFAULT;
	stpcpy(path, name);
	if (name[0] == '/' || !name[0])
		return 0;
	if (fd == AT_FDCWD)
		snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	else
		snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, fd);
	if (readlinkat(OVERLAY_BYPASS_FD, link, dir, sizeof(dir) - 1) < 0 || dir[0] != '/')
		return -ENOTDIR;
	return path_join(path, dir, name);
}

/* Each new path goes below the stack pointer. Returns 0, or the -errno that the call is to give. */
static int redirect_paths(pid_t pid, const struct syscall_rule *rule, struct pending *pending)
{
	char path[PATH_MAX], found[PATH_MAX];
	struct registers registers;
	uint64_t used = RED_ZONE;

	for (int nth = 0; nth < (rule->action == RENAME ? 2 : 1); nth++) {
		int shift = nth * (rule->path + 1);
		int r = read_path(pid, rule, pending->call.arguments + shift, path);
		if (r == 0 && path[0])
			r = overlay_resolve(scratch, path, flags_of(rule, &pending->call), found);
		if (r < 0)
			return r;
		if (rule->action == READLINK && path[0] && text_starts_with(found, "/proc/"))
			pending->buffer = rule->path + 1;
		if (r == OVERLAY_UNCHANGED)
			continue;
		if (!pending->is_open && !get_registers(pid, &registers))
			return -EFAULT;
		struct span text = span_of(found, strlen(found) + 1);
		used += text.len;
		*registers.at.arguments[rule->path + shift] = *registers.at.stack - used;
		if (!write_memory(pid, *registers.at.stack - used, text))
			return -EFAULT;
		pending->is_open = true;
	}
	return !pending->is_open || transfer_registers(pid, &registers, true) ? 0 : -EFAULT;
}

static void enter(pid_t pid, struct pending *pending)
{
	*pending = (struct pending){ .buffer = NONE };
	/* The launcher's tracer may have skipped it already. */
	if (!tracee_read_call(pid, &pending->call) || pending->call.number < 0)
		return;
	const struct syscall_rule *rule = filter_rule_for(pending->call.number);
	int r = 0;
	if (pending->call.number == SYS_getcwd)
		pending->buffer = 0;
	else if (!rule || rule->action == UNTRACEABLE)
		r = -EPERM;
	else if (rule->path != NONE)
		r = redirect_paths(pid, rule, pending);
	/* As it was given, the call might write outside the scratch directory. */
	if (r < 0 && !tracee_skip_call(pid, r))
		kill(pid, SIGKILL);
	pending->is_open = r == 0 && (pending->is_open || pending->buffer != NONE);
}

/* ---- A call's exit ---- */

/* getcwd counts the NUL at the end of its path, and readlink writes none. */
static int64_t strip_result(pid_t pid, uint64_t address, int64_t len, bool has_nul)
{
	char path[PATH_MAX + 1] = "";

	if (len <= 0 || len > PATH_MAX)
		return len;
	if (!tracee_read_memory(NULL, pid, address, path, (size_t)len))
		return -EFAULT;
	const char *stripped = overlay_strip(scratch, path);
	size_t kept = strlen(stripped);
	if (stripped == path)
		return len;
	return write_memory(pid, address, span_of(stripped, kept + 1)) ? (int64_t)(kept + has_nul)
								       : -EFAULT;
}

/* A caller relies on its registers staying as they were, and so does a call that is restarted. */
static void leave(pid_t pid, struct pending *pending)
{
	const struct syscall *call = &pending->call;
	struct registers registers;

	if (!get_registers(pid, &registers))
		return;
	int64_t result = (int64_t)*registers.at.result;
	/* gVisor, like Linux before 4.8, stops at the call's entry once more. */
	if (result == -ENOSYS)
		return;
	if (pending->buffer != NONE)
		result = strip_result(pid, call->arguments[pending->buffer], result,
				      call->number == SYS_getcwd);
	for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
		*registers.at.arguments[i] = call->arguments[i];
	*registers.at.result = (uint64_t)result;
	transfer_registers(pid, &registers, true);
	pending->is_open = false;
}

bool redirect_owns_stop(pid_t pid, int status)
{
	unsigned long data = 0;

	return scratch && status >> 16 == PTRACE_EVENT_SECCOMP &&
	       ptrace(PTRACE_GETEVENTMSG, pid, NULL, &data) == 0 && data == OWN_STOP;
}

bool redirect_stop(pid_t pid, int status)
{
	struct span key = span_of(&pid, sizeof(pid));

	if (!scratch)
		return false;
	struct pending *pending = table_get(&pendings, key);
	if (!pending && (pending = arena_array(&arena, 1, sizeof(*pending))))
		table_put(&pendings, &arena, key, pending);
	if (arena.failed) {
		kill(pid, SIGKILL);
		return false;
	}
	if (status >> 16 == PTRACE_EVENT_SECCOMP)
		enter(pid, pending);
	else if (WSTOPSIG(status) == SYSCALL_STOP && pending->is_open)
		leave(pid, pending);
	else
		pending->is_open = false; /* an exec has replaced the registers */
	return pending->is_open;
}

/* ---- The launcher ---- */

/* Stops at each call with a path that takes a directory too, or at each that takes none. */
static struct sock_filter *put_rules(struct sock_filter *at, bool with_directory)
{
	*at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
					     offsetof(struct seccomp_data, nr));
	for (uint32_t number = 0; number < NUMBERS_MAX; number++) {
		const struct syscall_rule *rule = filter_rule_for(number);
		bool has_path = number == SYS_getcwd ||
				(rule && (rule->path != NONE || rule->action == UNTRACEABLE));
		if (!has_path || with_directory != (rule && rule->fd != NONE))
			continue;
		*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
		*at++ = RETURN(SECCOMP_RET_TRACE | OWN_STOP);
	}
	return at;
}

/* The calls of another ABI are left to the filter of filter.c, which stops at them all. */
int redirect_begin(struct why *why)
{
	struct sock_filter program[2 * NUMBERS_MAX + 6], *at = put_rules(program, false);

	*at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
					     offsetof(struct seccomp_data, args));
	*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)OVERLAY_BYPASS_FD,
					     0, 1);
	*at++ = RETURN(SECCOMP_RET_ALLOW);
	at = put_rules(at, true);
	*at++ = RETURN(SECCOMP_RET_ALLOW);
	int r = filter_load(&(struct sock_fprog){ (unsigned short)(at - program), program });
	return r < 0 ? why_set(why, r, "a seccomp filter is refused: %s", strerror(-r)) : 0;
}

static void end_launcher(int number)
{
	(void)number;
	if (launcher)
		kill(launcher, SIGKILL);
}

static void resume(pid_t pid, int status)
{
	bool is_signal = !(status >> 16) && WSTOPSIG(status) != SYSCALL_STOP;

	if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
		ptrace(PTRACE_LISTEN, pid, NULL, NULL);
	else
		ptrace(redirect_stop(pid, status) ? PTRACE_SYSCALL : PTRACE_CONT, pid, NULL,
		       is_signal ? (long)WSTOPSIG(status) : 0);
}

/* The compiler's processes die with their tracer, and are then this process's to wait for. */
static int follow(pid_t child)
{
	int status, final = 0;

	for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0 || errno == EINTR;) {
		if (pid == child && WIFSTOPPED(status)) {
			resume(pid, status);
		} else if (pid == child) {
			launcher = 0;
			final = status;
		}
	}
	return final;
}

int redirect_run(const char *directory, void (*run)(void *context), void *context, struct why *why)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
	struct supervisor signals;
	int go[2], r = 0;

	scratch = directory;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (pipe2(go, O_CLOEXEC) < 0)
		return why_set(why, -errno, "cannot make a pipe: %s", strerror(errno));
	pid_t child = supervisor_fork(&signals);
	if (child == 0) {
		close(go[1]);
		if (read(go[0], &(char){ 0 }, 1) == 1)
			run(context);
		_exit(0);
	}
	if (child < 0 || ptrace(PTRACE_SEIZE, child, NULL, options) < 0 || write(go[1], "", 1) != 1)
		r = why_set(why, -errno, "%s is refused: %s", child < 0 ? "fork" : "ptrace",
			    strerror(errno));
	close(go[0]);
	close(go[1]);
	launcher = child < 0 ? 0 : child;
	sigset_t handled;
	sigemptyset(&handled);
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		/* As under nohup. SIGTERM also says that the parent has gone. */
		if (signal(endings[i], end_launcher) == SIG_IGN && endings[i] != SIGTERM)
			signal(endings[i], SIG_IGN);
		sigaddset(&handled, endings[i]);
	}
	sigprocmask(SIG_UNBLOCK, &handled, NULL);
	int status = follow(child);
	return r < 0 ? r : status;
}
