#include "preload/unwind/step.h"

#include <sys/mman.h>

#include "preload/platform/system.h"
#include "preload/unwind/expression.h"
#include "preload/unwind/musl/missing_tables.h"

enum { FIRST_TABLE_ENTRIES = 1 << 12, GROWTH = 4 };

static size_t table_bytes(size_t entries)
{
	return sizeof(struct step_table) + entries * sizeof(struct step_entry);
}

/* The new table starts empty: steps are quick to learn again, and readers can stay in the old one. */
static bool replace_table(step_cache *cache, struct step_table *old, size_t entries)
{
	struct step_table *table = system_allocate(table_bytes(entries));
	if (!table)
		return false;
	table->outgrown = old;
	table->mask = entries - 1;
	if (!atomic_compare_exchange_strong(cache, &old, table))
		system_release(table, table_bytes(entries));
	return true;
}

bool step_cache_init(step_cache *cache)
{
	return replace_table(cache, NULL, FIRST_TABLE_ENTRIES);
}

void step_cache_deinit(step_cache *cache)
{
	for (struct step_table *table = atomic_exchange(cache, NULL), *next; table; table = next) {
		next = table->outgrown;
		system_release(table, table_bytes(table->mask + 1));
	}
}

size_t step_cache_bytes(step_cache *cache)
{
	size_t bytes = 0;
	for (const struct step_table *table = *cache; table; table = table->outgrown)
		bytes += table_bytes(table->mask + 1);
	return bytes;
}

void step_cache_keep_on_fork(step_cache *cache)
{
	for (const struct step_table *table = *cache; table; table = table->outgrown)
		SYSCALL(SYS_madvise, table, table_bytes(table->mask + 1), MADV_KEEPONFORK);
}

void step_cache_add(step_cache *cache, uintptr_t address, union step step)
{
	struct step_table *table = *cache;
	if (atomic_fetch_add(&table->count, 1) > table->mask / 2) {
		replace_table(cache, table, (table->mask + 1) * GROWTH);
		return;
	}
	for (size_t slot = address / MACHINE_INSTRUCTION_ALIGNMENT;; slot++) {
		struct step_entry *entry = &table->entries[slot & table->mask];
		uintptr_t found = 0;
		if (atomic_compare_exchange_strong(&entry->address, &found, address) || found == address) {
			if (found)
				table->count--;
			entry->step = step.bits;
			return;
		}
	}
}

void step_cache_forget(step_cache *cache, uintptr_t start, uintptr_t end)
{
	struct step_table *table = *cache;
	for (size_t i = 0; i <= table->mask; i++)
		if (table->entries[i].address - start <= end - start)
			table->entries[i].step = 0;
}

/* Matches `fp + offset`, with a dereference after it if asked for. */
static bool is_fp_expression(struct cursor code, bool dereferenced, int64_t *offset)
{
	uint8_t op;
	if (!cursor_copy(&code, 1, &op) || op != EXPRESSION_BREG0 + REGISTER_FP || !cfi_signed_varint(&code, offset) ||
	    *offset != (int16_t)*offset)
		return false;
	return cursor_left(&code) == dereferenced && (!dereferenced || *code.pos == EXPRESSION_DEREF);
}

static union step classify(const struct cfi_frame *frame)
{
	struct cfi_rule cfa = frame->row.cfa, fp = frame->row.registers[REGISTER_FP];
	struct cfi_rule address = frame->row.registers[REGISTER_RETURN];
	union step complex = { .type = STEP_COMPLEX };
	int64_t cfa_offset, fp_offset;
	if (frame->is_signal_frame)
		return (union step){ .type = STEP_SIGNAL };
	if (address.type == CFI_UNDEFINED)
		return (union step){ .type = STEP_OUTERMOST };
	if (address.type != CFI_AT_OFFSET || address.offset != step_return_offset(STEP(0, 0, 0, address.offset)) ||
	    frame->row.registers[REGISTER_SP].type != CFI_SAME)
		return complex;
	if (cfa.type == CFI_IS_EXPRESSION && fp.type == CFI_AT_EXPRESSION &&
	    is_fp_expression(cfi_expression(frame, cfa), true, &cfa_offset) &&
	    is_fp_expression(cfi_expression(frame, fp), false, &fp_offset))
		return STEP(STEP_REALIGNED, fp_offset, cfa_offset, address.offset);
	bool fp_saved = fp.type == CFI_AT_OFFSET && fp.offset < 0;
	if (cfa.type != CFI_IN_REGISTER || (cfa.source_register != REGISTER_SP && cfa.source_register != REGISTER_FP) ||
	    (!fp_saved && fp.type != CFI_SAME && fp.type != CFI_UNDEFINED))
		return complex;
	fp_offset = fp_saved ? fp.offset : 0;
	union step step = STEP(cfa.source_register == REGISTER_SP ? STEP_FROM_SP : STEP_FROM_FP, fp_offset, cfa.offset,
			       address.offset);
	/* The quick walk counts on a frame that lies above its stack pointer. */
	bool is_plain = address.offset < 0 && cfa.offset >= (int)sizeof(uintptr_t) &&
			(step.type == STEP_FROM_FP ||
			 cfa.offset + MIN(fp_offset, address.offset) >= -MACHINE_CALL_PUSHES_BYTES);
	return is_plain && step.fp_offset == fp_offset && step.cfa_offset == cfa.offset ? step : complex;
}

bool step_is_signal_return(const struct cfi_module *module, uintptr_t address)
{
	/* Another signal may have interrupted either of its two instructions. Such an address has had 1 added. */
	uintptr_t start = ALIGN_DOWN(address, MACHINE_INSTRUCTION_ALIGNMENT);
	return machine_is_signal_return(cfi_segment_from(module, start, PF_X)) ||
	       (start != address &&
		machine_is_signal_return(cfi_segment_from(module, start - MACHINE_INSTRUCTION_ALIGNMENT, PF_X)));
}

union step step_learn(const struct cfi_module *module, uintptr_t return_address, struct cfi_frame *scratch)
{
	if (step_is_signal_return(module, return_address))
		return (union step){ .type = STEP_SIGNAL };
	if (cfi_find(module, return_address - 1, scratch) ||
	    (LIBC_IS_MUSL && missing_tables_infer(module, return_address - 1, scratch)))
		return classify(scratch);
	/* No call returns to the start of a function. makecontext() puts such an address at the end of a stack. */
	if (cfi_find(module, return_address, scratch))
		return (union step){ .type = STEP_OUTERMOST };
	uint8_t goroutine_offset, depth_offset;
	if (machine_returns_to_goroutine(cfi_segment_from(module, return_address, PF_X), &goroutine_offset,
					 &depth_offset))
		return STEP(STEP_GOROUTINE, goroutine_offset, depth_offset, 0);
	return STEP_BY_FRAME_POINTER;
}
