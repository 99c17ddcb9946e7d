#include "preload/unwind/musl/missing_tables.h"

#include "preload/platform/hook.h"

bool missing_tables_is_in_musl(uintptr_t address)
{
	struct address_range musl;
	return libc_find_module(image_loader->r_brk, &musl) && address >= musl.start && address < musl.end;
}

/* The segment of musl's code that holds the address. */
static bool find_code(const struct cfi_module *module, uintptr_t pc, struct inferred_code *code)
{
	FOR_EACH_SEGMENT (segment, module) {
		uintptr_t start = module->bias + segment->p_vaddr;
		*code = (struct inferred_code){ NULL, start, start + segment->p_filesz };
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) && pc - start < segment->p_filesz &&
		    image_loader->r_brk - start < segment->p_filesz)
			return true;
	}
	return false;
}

/* The start of the function that holds the address, if it is one that runs the program's handlers and destructors and
 * never returns. Else 0. */
static NOINLINE uintptr_t find_exit_function(uintptr_t address)
{
	static const char *const names[] = { "exit", "quick_exit", "pthread_exit" };
	struct address_range range;
	struct image image;
	const struct link_map *map = libc_find_module(address, &range);
	for (size_t i = 0; map && i < ARRAY_LENGTH(names) && image_read(map, &image); i++) {
		const ElfW(Sym) *symbol = image_find_symbol(&image, names[i]);
		/* The symbol of a function that is redirected leads to its hook. */
		uintptr_t start =
			symbol ? (uintptr_t)(hooks_real(names[i]) ?: image_symbol_address(&image, symbol)) : 0;
		if (symbol && address - start <= symbol->st_size)
			return start;
	}
	return 0;
}

bool missing_tables_infer(const struct cfi_module *module, uintptr_t pc, struct cfi_frame *frame)
{
	struct inferred_code code;
	struct inferred_frame *inferred = frame->inferred;
	if (!find_code(module, pc, &code))
		return false;
	/* `pc` is the last byte of a call, or else the first of an instruction that a signal has interrupted. */
	bool follows_call = inferred_code_follows_call(&code, pc + 1);
	uintptr_t address = pc + follows_call, start = find_exit_function(address);
	enum inference result = start && frame_infer_from_start(&code, start, address, inferred)
					? INFERENCE_FOUND
					: frame_infer(&code, address, follows_call, inferred);
	if (result == INFERENCE_FAILED)
		return false;
	frame->has_signal_mark = false;
	frame->row = (struct cfi_row){ .cfa = { CFI_IN_REGISTER, REGISTER_SP, sizeof(uintptr_t) } };
	if (result == INFERENCE_OUTERMOST) {
		frame->row.registers[REGISTER_RETURN].type = CFI_UNDEFINED;
		return true;
	}
	frame->row.cfa.source_register = inferred->is_from_fp ? REGISTER_FP : REGISTER_SP;
	frame->row.cfa.offset = inferred->cfa_offset;
	for (size_t i = 0; i < MIN((size_t)REGISTER_COUNT, (size_t)INFERRED_REGISTERS); i++)
		if (inferred->saved[i])
			frame->row.registers[i] = (struct cfi_rule){ CFI_AT_OFFSET, .offset = inferred->saved[i] };
	return true;
}

/* An entry begins with its length, and with its distance from the entry that it has in common with others. That one has
 * a distance of 0, the version 1, and letters that start with z. */
static bool is_entry(const uint32_t *entry, const uint32_t *first, const uint32_t *end)
{
	if (end - entry < 4 || entry[0] < 2 * sizeof *entry || (entry[0] | entry[1]) % sizeof *entry ||
	    entry[0] / sizeof *entry >= (size_t)(end - entry) || entry[1] / sizeof *entry > (size_t)(entry + 1 - first))
		return false;
	const uint32_t *common = entry[1] ? entry + 1 - entry[1] / sizeof *entry : entry;
	return common[0] && !common[1] && memcmp(common + 2, "\1z", 2) == 0;
}

/* The tables come at or near the end of their segment. Going backwards leaves the rest of it untouched. */
static uintptr_t search_segment(uintptr_t start, size_t bytes)
{
	enum { MAX_ENTRY_WORDS = 16384 };
	const uint32_t *first = (const uint32_t *)ALIGN_UP(start, sizeof *first), *found = NULL;
	const uint32_t *end = (const uint32_t *)ALIGN_DOWN(start + bytes, sizeof *end);
	for (const uint32_t *entry = end; entry-- > first && (!found || found - entry < MAX_ENTRY_WORDS);)
		if (is_entry(entry, first, end) && (!found || entry + 1 + entry[0] / sizeof *entry == found))
			found = entry;
	return (uintptr_t)found;
}

uintptr_t missing_tables_find_start(const struct cfi_module *module)
{
	uintptr_t found = 0;
	for (size_t i = module->segment_count; !found && i-- > 0;) {
		const ElfW(Phdr) *segment = (const ElfW(Phdr) *)module->segments + i;
		if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
			found = search_segment(module->bias + segment->p_vaddr, segment->p_filesz);
	}
	return found;
}
