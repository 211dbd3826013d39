/*
 * The part of tracing that differs between processors. Each one's header defines:
 *
 *   ABI_AUDIT_ARCH  its number in a seccomp filter
 *   ABI_OWN_RULES   rules for the system calls that it alone has, if there are any
 *   abi_call_in     the system call that a stopped thread's registers hold
 *   abi_places_in   which of those registers hold what, so that a call can be changed
 *   abi_skip_call   which cancels that call. The caller then writes the registers back
 */
#ifndef CUBIND_CLIENT_PROGRAM_ABI_H
#define CUBIND_CLIENT_PROGRAM_ABI_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

struct syscall {
	long number;
	uint64_t arguments[6];
	int64_t result;
};

struct register_places {
	unsigned long long *arguments[6];
	unsigned long long *result;
	unsigned long long *stack;
};

#if defined(__x86_64__)
#include "client/program/abi_x86_64.h"
#elif defined(__aarch64__)
#include "client/program/abi_aarch64.h"
#else
#error "the tracer knows x86-64 and aarch64 only"
#endif

#endif
