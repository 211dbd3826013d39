/* The stubs that entry.h describes. This file holds all that the drop-in exports. */
#include "client/dropin/entry.h"

/* struct call, then the registers that C does not look at. */
#define CALL_STUB 64
#define CALL_CALLER 72
#define CALL_RESULT 80
#define SAVED_INTEGER 88
#define SAVED_VECTORS 96

	.text

#if defined(__x86_64__)
#include "client/dropin/entry_x86_64.inc"
#elif defined(__aarch64__)
#include "client/dropin/entry_aarch64.inc"
#else
#error "the drop-in has stubs for x86-64 and aarch64 only"
#endif

	.macro INTERNAL name
	.globl \name
	.hidden \name
\name:
	.endm

	.macro EXPORT name, door
	.globl \name
	.type \name, %function
\name:	STUB \door
	.size \name, STUB_SIZE
	.endm

	.irp name, dlsym, dlvsym, dladdr, dladdr1, fopen, fopen64, bound, linked
	.hidden route_\name
door_\name:
	DOOR route_\name
	.endr

	.balign STUB_SIZE
	.irp name, dlsym, dlvsym, dladdr, dladdr1, fopen, fopen64
	EXPORT \name, door_\name
	.endr

	INTERNAL bound_stubs
	.rept BOUND_STUBS
	STUB door_bound
	.endr

	.macro PADDED text, size
0:	.asciz "\text"
	.org 0b + \size
	.endm

/*
 * With one "@" the version is not a default one. Only a reference that was linked against that
 * very library matches it: neither dlsym, nor the calls to a statically linked compiler, do.
 */
	.macro LINKED name, version
	EXPORT linked_stub_\@, door_linked
	.symver linked_stub_\@, \name@\version
	.pushsection .rodata
	PADDED \name, LINKED_NAME_SIZE
	PADDED \version, LINKED_VERSION_SIZE
	.popsection
	.set .Lcount, .Lcount + 1
	.endm

	.macro PAIR define, getter, version
	\define \getter, \version
	\define \getter\()Size, \version
	.endm

	.set .Lcount, 0
	.pushsection .rodata
	INTERNAL linked_symbols
	.popsection
	INTERNAL linked_stubs
#include "client/dropin/frontends/linked.inc"

	.section .rodata
	.balign 4
	INTERNAL linked_count
	.long .Lcount

	.section .note.GNU-stack, "", %progbits
