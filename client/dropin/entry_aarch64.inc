/* For entry.S: the macros STUB and DOOR, and the code that every door leads to, on aarch64. */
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
