/* getcontext and its kin for x86-64, which musl lacks. makecontext passes just one argument. */
#define LINK 8
#define STACK 16
#define STACK_BYTES 32
#define SAVED(index) (40 + 8 * (index))
#define MASK 296

.macro function name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

/* Saves the registers in the context at rdi, and the signal mask while it changes to that at rsi. */
.macro save
	mov %rbx, SAVED(0)(%rdi)
	mov %rbp, SAVED(1)(%rdi)
	mov %r12, SAVED(2)(%rdi)
	mov %r13, SAVED(3)(%rdi)
	mov %r14, SAVED(4)(%rdi)
	mov %r15, SAVED(5)(%rdi)
	mov %rsp, SAVED(6)(%rdi)
	mov (%rsp), %rax
	mov %rax, SAVED(7)(%rdi)
	stmxcsr SAVED(8)(%rdi)
	fnstcw SAVED(9)(%rdi)
	lea MASK(%rdi), %rdx
	set_mask
.endm

.macro set_mask
	mov $2, %edi
	mov $8, %r10d
	mov $14, %eax
	syscall
.endm

/* Goes on in the context at r8. Its stack is made to look like that of a call before it is switched to. */
.macro resume
	mov SAVED(6)(%r8), %rcx
	mov SAVED(7)(%r8), %rax
	mov %rax, (%rcx)
	.cfi_undefined rip
	mov SAVED(0)(%r8), %rbx
	mov SAVED(1)(%r8), %rbp
	mov SAVED(2)(%r8), %r12
	mov SAVED(3)(%r8), %r13
	mov SAVED(4)(%r8), %r14
	mov SAVED(5)(%r8), %r15
	ldmxcsr SAVED(8)(%r8)
	fldcw SAVED(9)(%r8)
	mov %rcx, %rsp
	.cfi_offset rip, -8
	xor %eax, %eax
	ret
.endm

	.text
function getcontext
	xor %esi, %esi
	save
	ret
end getcontext

function swapcontext
	mov %rsi, %r8
	lea MASK(%r8), %rsi
	save
	resume
end swapcontext

function setcontext
	mov %rdi, %r8
	lea MASK(%r8), %rsi
	xor %edx, %edx
	set_mask
	resume
end setcontext

function makecontext
	mov STACK(%rdi), %rax
	add STACK_BYTES(%rdi), %rax
	and $-16, %rax
	sub $8, %rax
	mov %rax, SAVED(6)(%rdi)
	lea .Lstart(%rip), %rax
	mov %rax, SAVED(7)(%rdi)
	mov LINK(%rdi), %rax
	mov %rax, SAVED(0)(%rdi)
	mov %rsi, SAVED(2)(%rdi)
	mov %rcx, SAVED(3)(%rdi)
	ret
end makecontext

function context_start
	.cfi_undefined rip
	nop
.Lstart:
	mov %r13, %rdi
	call *%r12
	mov %rbx, %rdi
	call setcontext
end context_start

	.section .note.GNU-stack, "", @progbits
