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
		system_deallocate(table, table_bytes(entries));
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
		system_deallocate(table, table_bytes(table->mask + 1));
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
	for (size_t slot = step_first_slot(address);; slot = step_next_slot(address, slot)) {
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

static bool has_kernels_layout(const struct cfi_frame *frame)
{
	struct cfi_rule cfa = frame->row.cfa, address = frame->row.registers[REGISTER_RETURN];
	int64_t offset;
	if (address.type == CFI_AT_EXPRESSION)
		return expression_is_address(cfi_expression(frame, address), REGISTER_SP, &offset) &&
		       offset == SIGNAL_SAVED_PC;
	/* A called function may have its return address at the same place, but it saves no stack pointer. */
	return address.type == CFI_AT_OFFSET && cfa.type == CFI_IN_REGISTER && cfa.source_register == REGISTER_SP &&
	       (int64_t)cfa.offset + address.offset == SIGNAL_SAVED_PC &&
	       frame->row.registers[REGISTER_SP].type != CFI_SAME;
}

bool step_has_false_signal_mark(const struct cfi_frame *frame)
{
	return frame->has_signal_mark && !has_kernels_layout(frame);
}

static const union step complex_step = { .type = STEP_COMPLEX };

/* The step, if its offsets fit into one. */
static union step make_step(enum step_type type, int64_t fp_offset, int64_t cfa_offset, int32_t return_offset)
{
	union step step = STEP(type, fp_offset, cfa_offset, return_offset);
	bool fits = step.fp_offset == fp_offset && step.cfa_offset == cfa_offset &&
		    step_return_offset(step) == return_offset;
	return fits ? step : complex_step;
}

static union step classify_realigned(const struct cfi_frame *frame, struct cursor cfa, int32_t return_offset)
{
	int64_t cfa_offset, fp_offset;
	uint64_t addend;
	if (!expression_is_load(cfa, REGISTER_FP, &cfa_offset, &addend) || addend ||
	    !expression_is_address(cfi_expression(frame, frame->row.registers[REGISTER_FP]), REGISTER_FP, &fp_offset))
		return complex_step;
	return make_step(STEP_REALIGNED, fp_offset, cfa_offset, return_offset);
}

static union step classify_link(struct cursor cfa, int32_t fp_offset, int32_t return_offset)
{
	enum { WORD_BYTES = sizeof(uintptr_t), ADDENDS = 1 << STEP_LINK_ADDEND_BITS };
	int64_t offset;
	uint64_t addend;
	bool is_at_sp = expression_is_load(cfa, REGISTER_SP, &offset, &addend);
	if ((!is_at_sp && !expression_is_load(cfa, REGISTER_FP, &offset, &addend)) || offset != (int32_t)offset ||
	    (offset | addend) % WORD_BYTES || addend / WORD_BYTES >= ADDENDS)
		return complex_step;
	return make_step(is_at_sp ? STEP_LINK_AT_SP : STEP_LINK_AT_FP, fp_offset,
			 offset / WORD_BYTES * ADDENDS + (int64_t)addend / WORD_BYTES, return_offset);
}

static union step classify(const struct cfi_frame *frame)
{
	struct cfi_rule cfa = frame->row.cfa, fp = frame->row.registers[REGISTER_FP];
	struct cfi_rule address = frame->row.registers[REGISTER_RETURN];
	if (frame->has_signal_mark && !step_has_false_signal_mark(frame))
		return (union step){ .type = STEP_SIGNAL };
	if (address.type == CFI_UNDEFINED)
		return (union step){ .type = STEP_OUTERMOST };
	if (address.type != CFI_AT_OFFSET || frame->row.registers[REGISTER_SP].type != CFI_SAME)
		return complex_step;
	if (cfa.type == CFI_IS_EXPRESSION && fp.type == CFI_AT_EXPRESSION)
		return classify_realigned(frame, cfi_expression(frame, cfa), address.offset);
	bool fp_saved = fp.type == CFI_AT_OFFSET && fp.offset < 0;
	if (address.offset >= 0 || (!fp_saved && fp.type != CFI_SAME))
		return complex_step;
	int32_t fp_offset = fp_saved ? fp.offset : 0;
	if (cfa.type == CFI_IS_EXPRESSION)
		return classify_link(cfi_expression(frame, cfa), fp_offset, address.offset);
	/* The quick walk counts on a frame that lies above its stack pointer. */
	if (cfa.type != CFI_IN_REGISTER || cfa.offset < (int)sizeof(uintptr_t))
		return complex_step;
	if (cfa.source_register == REGISTER_FP)
		return make_step(STEP_FROM_FP, fp_offset, cfa.offset, address.offset);
	if (cfa.source_register != REGISTER_SP ||
	    cfa.offset + MIN(fp_offset, address.offset) < -MACHINE_CALL_PUSHES_BYTES)
		return complex_step;
	return make_step(STEP_FROM_SP, fp_offset, cfa.offset, address.offset);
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
	if (machine_ends_destructors(cfi_segment_from(module, return_address, PF_X)))
		return STEP(STEP_FROM_SP, -16, 16, -8);
	uint8_t goroutine_offset, depth_offset;
	if (machine_returns_to_goroutine(cfi_segment_from(module, return_address, PF_X), &goroutine_offset,
					 &depth_offset))
		return STEP(STEP_GOROUTINE, goroutine_offset, depth_offset, 0);
	return STEP_BY_FRAME_POINTER;
}
