/* The stubs that platform.h describes, as data to be copied into the target. Their page may be guarded by BTI, so they
 * are entered and left only by returns and direct branches, which need no landing pad. */
#include <sys/syscall.h>

#define LABEL(name) .globl name; .hidden name; name:
#define STUB_BYTES 192
#define FRAME_REGISTERS 312

	.section .rodata
	.balign 8
LABEL(stub_template)
	.ascii "heaptrk1"
	.quad 0

	/* The stack pointer is at struct stub_state. x19 is the first argument, and x20 the function or 0. */
LABEL(stub_call)
	mov x0, x19
	cbz x20, 1f
	blr x20
	ldr x30, [sp]
	ret
1:	svc 0
	b 2f

	/* x21 and x22 have kept the thread's id and a signal through the function. */
LABEL(stub_announce)
	mov x19, x0
	mov x0, x21
	mov x1, x22
	mov x8, SYS_tkill
	svc 0
LABEL(stub_announced)
	mov x0, x19
LABEL(stub_returned)
2:	mov x8, SYS_getpid
	svc 0
LABEL(stub_parked)
	/* The rest of struct stub_state, in order. */
	ldr x0, [sp, 8]
	mov x8, SYS_close
	svc 0
	ldp x0, x1, [sp, 16]
	str w1, [x0]
	ldp x0, x1, [sp, 32]
	str x1, [x0]
	ldp x0, x1, [sp, 56]
	ldr x2, [sp, 72]
	mov sp, x2
	mov x8, SYS_munmap

	/* From here on the stack pointer is at the signal frame. */
LABEL(stub_system_call)
	svc 0
LABEL(stub_system_call_made)
	/* In a system call, ptrace can set neither x7 nor the x0 with which the kernel would make the call again. So
	 * these two get their values before the one at which we put the thread back into its own call. */
	ldr x0, [sp, FRAME_REGISTERS]
	ldr x7, [sp, FRAME_REGISTERS + 7 * 8]
	mov x8, SYS_getpid
	svc 0
LABEL(stub_leaving)
	mov x8, SYS_rt_sigreturn
	svc 0
	/* The assembler refuses to move backwards if the code outgrows this. */
	.org stub_template + STUB_BYTES

	/* A function has just returned, so the stack below is free. Its caller may know which registers it leaves alone. */
LABEL(trap_stub_template)
	.ascii "heaptrk1"
	.quad 0
LABEL(trap_stub_return_address)
3:	.quad 0
LABEL(stub_trap)
	stp x0, x8, [sp, -16]!
	mov x8, SYS_getpid
	svc 0
LABEL(stub_trapped)
	ldp x0, x8, [sp], 16
	ldr x30, 3b
	ret
	.org trap_stub_template + STUB_BYTES

	/* The stub that completes a transfer. The stack pointer is at struct transfer_state. Like the system call that it
	 * stands for, it changes only x0. So its way home is a direct branch, and each place has a stub of its own. */
LABEL(transfer_stub_template)
	.ascii "heaptrk1"
	.quad -2 /* STUB_PERMANENT */
4:	svc 0
LABEL(transfer_stub_call_made)
	tbnz x0, 63, 5f
	ldp x1, x2, [sp]
	add x1, x1, x0
	eor x0, x0, x2
	mov x2, -1
	stp x1, x2, [sp]
	cbnz x0, 5f
	ldp x1, x2, [sp, 16]
	ldr x0, [sp, 40]
	b 4b
5:	ldr x0, [sp]
	ldp x1, x2, [sp, 48]
	ldp x3, x4, [sp, 64]
	ldr x5, [sp, 80]
	add sp, sp, 224 + 16
LABEL(transfer_stub_home)
	udf 0
	.org transfer_stub_template + STUB_BYTES

	.section .note.GNU-stack, "", @progbits
