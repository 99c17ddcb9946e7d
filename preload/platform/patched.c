#include "preload/platform/patched.h"

struct patched_module patched_modules[MAX_PATCHED_MODULES];
_Atomic size_t patched_count;

bool patched_is_own_code(const struct patched_module *module, uintptr_t address)
{
	const struct plan_range *ranges = plan_ranges(module->plan);
	size_t low = 0, high = module->plan->range_count;
	for (address -= module->bias; low < high;) {
		size_t middle = (low + high) / 2;
		if (address < ranges[middle].start)
			high = middle;
		else if (address >= ranges[middle].end)
			low = middle + 1;
		else
			return true;
	}
	return false;
}

bool patched_is_built_in_code(uintptr_t address)
{
	for (size_t i = 0; i < patched_count; i++)
		if (patched_modules[i].is_program && patched_is_own_code(&patched_modules[i], address))
			return true;
	return false;
}

bool patched_has_jump_in(uintptr_t start, size_t bytes)
{
	for (const struct patched_module *module = patched_modules; module < patched_modules + patched_count;
	     module++) {
		bool overlaps = start < module->image.elf.end && start + bytes > module->image.elf.start;
		for (size_t i = 0; overlaps && i < module->plan->entry_count; i++)
			if (module->bias + plan_entries(module->plan)[i].jump.address - start < bytes)
				return true;
	}
	return false;
}

/* A relay lies in padding, which has no unwind rules. */
static uintptr_t origin_of_relay(const struct patched_module *module, uintptr_t address)
{
	const struct plan_entry *entries = plan_entries(module->plan);
	for (size_t i = 0; i < module->plan->entry_count; i++)
		if (entries[i].relay.length && module->bias + entries[i].relay.address == address)
			return module->bias + entries[i].jump.address;
	return address;
}

uintptr_t patched_origin(uintptr_t address)
{
	for (size_t i = 0; i < patched_count; i++) {
		const struct plan *plan = patched_modules[i].plan;
		if (elf_image_holds(&patched_modules[i].image.elf, address))
			address = origin_of_relay(&patched_modules[i], address);
		uintptr_t offset = address - (uintptr_t)patched_modules[i].code;
		for (size_t k = offset < plan->code_bytes ? plan->origin_count : 0; k-- > 0;)
			if (plan_origins(plan)[k].offset <= offset)
				return patched_modules[i].bias + plan_origins(plan)[k].address;
	}
	return address;
}
