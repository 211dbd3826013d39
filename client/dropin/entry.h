/*
 * Every way into the drop-in is a stub in entry.S. It saves the argument registers, and asks a
 * router what to do. The router either answers the call itself, or names a function, to which the
 * stub jumps with the caller's own stack and return address. So a function whose signature we do
 * not know gets all its arguments, and dlsym still sees who called it.
 */
#ifndef CUBIND_CLIENT_DROPIN_ENTRY_H
#define CUBIND_CLIENT_DROPIN_ENTRY_H

#define STUB_SIZE 16
#define BOUND_STUBS 1024
#define LINKED_NAME_SIZE 40
#define LINKED_VERSION_SIZE 24

#ifndef __ASSEMBLER__

#include <stdint.h>

struct call {
	void *args[8]; /* those in integer registers; x86-64 has six, and the rest are NULL */
	const char *stub;
	const void *caller;
	union {
		void *pointer;
		int status;
	} result;
};

/* Each returns the function to go on to, or NULL with call->result set. */
void *route_dlsym(struct call *call);
void *route_dlvsym(struct call *call);
void *route_dladdr(struct call *call);
void *route_dladdr1(struct call *call);
void *route_fopen(struct call *call);
void *route_fopen64(struct call *call);
void *route_bound(struct call *call);
void *route_linked(struct call *call);

/* Given out by dlsym in place of the compilers' functions. */
extern char bound_stubs[BOUND_STUBS][STUB_SIZE];

/* Exported under the compilers' own names and versions, for programs that link to them. */
extern char linked_stubs[][STUB_SIZE];
extern const struct linked_symbol {
	char name[LINKED_NAME_SIZE];
	char version[LINKED_VERSION_SIZE];
} linked_symbols[];
extern const uint32_t linked_count;

/* The upper half of a register that holds an int is garbage. */
static inline int call_int(const struct call *call, int index)
{
	return (int)(intptr_t)call->args[index];
}

static inline void *call_return(struct call *call, int status)
{
	call->result.status = status;
	return (void *)0;
}

#endif
#endif
