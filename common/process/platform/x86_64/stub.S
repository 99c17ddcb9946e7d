/* The stubs that platform.h describes, as data to be copied into the target. From stub_system_call to the jump home it uses no
 * stack and changes no flag. */
#include <sys/syscall.h>

#define LABEL(name) .globl name; .hidden name; name:

	.section .rodata
	.balign 8
LABEL(stub_template)
	.ascii "heaptrk1"
	.quad 0
LABEL(stub_values)
signal_mask: .quad 0
resume:	.quad 0
saved:	.fill 9, 8, 0

	/* r12 and r13 have kept the thread's id and a signal through the function. */
LABEL(stub_announce)
	mov %rax, %rbx
	mov %r12d, %edi
	mov %r13d, %esi
	mov $SYS_tkill, %eax
	syscall
LABEL(stub_announced)
	mov %rbx, %rax
	jmp 1f

	/* The kernel steps back to here to restart a system call that we made in the thread. */
	syscall
LABEL(stub_returned)
1:	mov %rax, %rdi
	mov $SYS_getpid, %eax
	syscall
LABEL(stub_parked)
	/* The rest of struct stub_state, in order. */
	pop %rdi
	mov $SYS_close, %eax
	syscall
	pop %rdi
	pop %rax
	mov %eax, (%rdi)
	pop %rdi
	popq (%rdi)
	pop %rcx
	pop %rdi
	pop %rsi
	pop %rax
	pop %rdx
	xrstor64 (%rcx)
	popfq
	pop %rbx
	pop %rbp
	pop %r12
	pop %r13
	pop %r14
	pop %r15
	pop %rsp
	mov $SYS_munmap, %eax
LABEL(stub_system_call)
	syscall
LABEL(stub_system_call_made)
	mov $SYS_rt_sigprocmask, %eax
	mov $2, %edi /* SIG_SETMASK */
	lea signal_mask(%rip), %rsi
	mov $0, %edx
	mov $8, %r10d
	syscall
LABEL(stub_leaving)
	lea saved(%rip), %r11
	mov 0(%r11), %rax
	mov 8(%r11), %rdi
	mov 16(%r11), %rsi
	mov 24(%r11), %rdx
	mov 32(%r11), %r10
	mov 40(%r11), %r8
	mov 48(%r11), %r9
	mov 56(%r11), %rcx
	mov 64(%r11), %r11
	jmp *resume(%rip)

	/* A function has just returned, so the stack below is free. Its caller may know which registers it leaves alone. */
LABEL(stub_trap)
	push %rax
	push %rcx
	push %r11
	mov $SYS_getpid, %eax
	syscall
LABEL(stub_trapped)
	pop %r11
	pop %rcx
	pop %rax
	jmp *resume(%rip)

	/* STUB_BYTES. The assembler refuses to move backwards if the code outgrows it. */
	.org stub_template + 320, 0xcc

	/* The stub that completes a transfer. The stack pointer is at struct transfer_state, below the red zone. */
LABEL(transfer_stub_template)
	.ascii "heaptrk1"
	.quad -2 /* STUB_PERMANENT */
1:	syscall
LABEL(transfer_stub_call_made)
	test %rax, %rax
	js 2f
	add %rax, (%rsp)
	cmp 8(%rsp), %rax
	jne 2f
	movq $-1, 8(%rsp)
	mov 16(%rsp), %rsi
	mov 24(%rsp), %rdx
	mov 32(%rsp), %rax
	jmp 1b
2:	mov (%rsp), %rax
	mov 40(%rsp), %rdi
	mov 48(%rsp), %rsi
	mov 56(%rsp), %rdx
	mov 64(%rsp), %r10
	mov 72(%rsp), %r8
	mov 80(%rsp), %r9
	mov 88(%rsp), %rcx
	lea 224+128(%rsp), %rsp
	/* A return would not match a shadow stack. */
	notrack jmp *%rcx
	.org transfer_stub_template + 320, 0xcc

	.section .note.GNU-stack, "", @progbits
