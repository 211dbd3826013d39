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
#include <cet.h>
#define FRAME 232

	.macro STUB door
0:	_CET_ENDBR
	lea 0b(%rip), %r11
	jmp \door
	.balign STUB_SIZE
	.endm

	.macro DOOR router
	lea \router(%rip), %r10
	jmp enter
	.endm

enter:	.cfi_startproc
	sub $FRAME, %rsp
	.cfi_adjust_cfa_offset FRAME
	.set .Lat, 0
	.irp r, rdi, rsi, rdx, rcx, r8, r9
	mov %\r, .Lat(%rsp)
	.set .Lat, .Lat + 8
	.endr
	movq $0, 48(%rsp)
	movq $0, 56(%rsp)
	mov %r11, CALL_STUB(%rsp)
	mov FRAME(%rsp), %r11
	mov %r11, CALL_CALLER(%rsp)
	mov %rax, SAVED_INTEGER(%rsp)
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups %xmm\n, SAVED_VECTORS + 16 * \n(%rsp)
	.endr

	mov %rsp, %rdi
	call *%r10
	mov %rax, %r11

	.set .Lat, 0
	.irp r, rdi, rsi, rdx, rcx, r8, r9
	mov .Lat(%rsp), %\r
	.set .Lat, .Lat + 8
	.endr
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups SAVED_VECTORS + 16 * \n(%rsp), %xmm\n
	.endr
	mov SAVED_INTEGER(%rsp), %rax
	mov CALL_RESULT(%rsp), %r10
	add $FRAME, %rsp
	.cfi_adjust_cfa_offset -FRAME
	test %r11, %r11
	jz 1f
	jmp *%r11
1:	mov %r10, %rax
	ret
	.cfi_endproc

#elif defined(__aarch64__)
#define FRAME 240
#define SAVED_LINK 224

	.macro STUB door
	adr x16, .
	b \door
	.balign STUB_SIZE
	.endm

	.macro DOOR router
	adrp x17, \router
	add x17, x17, :lo12:\router
	b enter
	.endm

	.macro REGISTERS pair, single
	\pair x0, x1, [sp]
	\pair x2, x3, [sp, 16]
	\pair x4, x5, [sp, 32]
	\pair x6, x7, [sp, 48]
	\single x8, [sp, SAVED_INTEGER]
	\pair q0, q1, [sp, SAVED_VECTORS]
	\pair q2, q3, [sp, SAVED_VECTORS + 32]
	\pair q4, q5, [sp, SAVED_VECTORS + 64]
	\pair q6, q7, [sp, SAVED_VECTORS + 96]
	\pair x29, x30, [sp, SAVED_LINK]
	.endm

	.balign 4
enter:	.cfi_startproc
	sub sp, sp, FRAME
	.cfi_adjust_cfa_offset FRAME
	REGISTERS stp, str
	.cfi_rel_offset x29, SAVED_LINK
	.cfi_rel_offset x30, SAVED_LINK + 8
	add x29, sp, SAVED_LINK
	stp x16, x30, [sp, CALL_STUB]

	mov x0, sp
	blr x17
	mov x16, x0

	REGISTERS ldp, ldr
	.cfi_restore x29
	.cfi_restore x30
	ldr x17, [sp, CALL_RESULT]
	add sp, sp, FRAME
	.cfi_adjust_cfa_offset -FRAME
	cbz x16, 1f
	br x16
1:	mov x0, x17
	ret
	.cfi_endproc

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
