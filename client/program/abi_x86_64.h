/* For abi.h: system calls on x86-64. */

#define ABI_AUDIT_ARCH AUDIT_ARCH_X86_64

/* clang-format off */
#define ABI_OWN_RULES \
	{ SYS_readlink, READLINK, NONE, 0, NONE }, \
	{ SYS_open, OPEN, NONE, 0, 1 }, \
	{ SYS_stat, STAT, NONE, 0, NONE }, \
	{ SYS_lstat, LSTAT, NONE, 0, NONE }, \
	{ SYS_access, ACCESS, NONE, 0, NONE }, \
	{ SYS_creat, CREATE, NONE, 0, NONE }, \
	{ SYS_mkdir, MKDIR, NONE, 0, NONE }, \
	{ SYS_unlink, REMOVE, NONE, 0, NONE }, \
	{ SYS_rmdir, REMOVE, NONE, 0, NONE }, \
	{ SYS_rename, RENAME, NONE, 0, NONE }, \
	{ SYS_getdents, LIST, 0, NONE, NONE }, \
	{ SYS_chmod, MODIFY, NONE, 0, NONE }, \
	{ SYS_chown, MODIFY, NONE, 0, NONE }, \
	{ SYS_lchown, MODIFY, NONE, 0, NONE }, \
	{ SYS_utime, MODIFY, NONE, 0, NONE }, \
	{ SYS_utimes, MODIFY, NONE, 0, NONE }, \
	{ SYS_link, UNTRACEABLE, NONE, NONE, NONE }, \
	{ SYS_symlink, UNTRACEABLE, NONE, NONE, NONE }, \
	{ SYS_mknod, UNTRACEABLE, NONE, NONE, NONE }
/* clang-format on */

static inline struct syscall abi_call_in(const struct user_regs_struct *r)
{
	return (struct syscall){ (long)r->orig_rax,
				 { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 },
				 (int64_t)r->rax };
}

static inline struct register_places abi_places_in(struct user_regs_struct *r)
{
	return (struct register_places){ { &r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9 },
					 &r->rax,
					 &r->rsp };
}

static inline bool abi_skip_call(pid_t pid, struct user_regs_struct *r, int64_t result)
{
	(void)pid;
	r->orig_rax = UINT64_MAX;
	r->rax = (uint64_t)result;
	return true;
}
