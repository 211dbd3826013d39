/* For entry.S: the macros STUB and DOOR, and the code that every door leads to, on x86-64. */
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
