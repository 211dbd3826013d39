/* For abi.h: system calls on aarch64. */
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define ABI_AUDIT_ARCH AUDIT_ARCH_AARCH64

/* x0 has the first argument on the way in, and the result on the way out. */
static inline struct syscall abi_call_in(const struct user_regs_struct *r)
{
	struct syscall call = { .number = (long)r->regs[8], .result = (int64_t)r->regs[0] };

	memcpy(call.arguments, r->regs, sizeof(call.arguments));
	return call;
}

static inline struct register_places abi_places_in(struct user_regs_struct *r)
{
	unsigned long long *x = r->regs;

	return (struct register_places){ { x, x + 1, x + 2, x + 3, x + 4, x + 5 }, x, &r->sp };
}

/* The kernel has read x8 by now, and keeps the number in a register set of its own. */
static inline bool abi_skip_call(pid_t pid, struct user_regs_struct *r, int64_t result)
{
	int none = -1;
	struct iovec number = { &none, sizeof(none) };

	r->regs[0] = (uint64_t)result;
	return ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &number) == 0;
}
