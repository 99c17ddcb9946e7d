#include "preload/platform/entries.h"

#include <string.h>
#include <sys/auxv.h>

#include "preload/platform/hook.h"
#include "preload/platform/patched.h"
#include "preload/platform/plans.h"
#include "preload/platform/system.h"

static size_t finished_count; /* The patched modules whose jumps have all been written. */

static const struct link_map *requested_map(size_t position)
{
	return position ? hook_setting.lasting_allocators[position - 1] : image_loader->r_map;
}

void entries_ask(bool for_program, bool for_libraries)
{
	for (size_t i = 0; i < WIRE_MAX_PLANS; i++)
		plans_request.modules[i] =
			(i ? for_libraries : for_program) && requested_map(i) ? (uintptr_t)requested_map(i)->l_ld : 0;
	if (for_program && getauxval(AT_BASE))
		plans_request.modules[0] = WIRE_PLAN_FOR_EXECUTABLE;
}

static bool is_hooked(uintptr_t address)
{
	for (size_t i = 0; i < patched_count; i++)
		for (size_t k = 0; k < patched_modules[i].plan->entry_count; k++)
			if (patched_modules[i].hooks[k].entry == address)
				return true;
	return false;
}

static size_t count_new_entries(const struct patched_module *module)
{
	size_t found = 0;
	for (size_t i = 0; i < module->plan->entry_count; i++)
		found += !is_hooked(module->bias + plan_entries(module->plan)[i].address);
	return found;
}

static const char *find_obstacle(const struct patched_module *module, const struct plan_entry *entry)
{
	const uint8_t *code = (const uint8_t *)(module->bias + entry->address);
	const uint8_t *relay = (const uint8_t *)(module->bias + entry->relay.address);
	if (!elf_image_holds(&module->image.elf, (uintptr_t)code) ||
	    system_probe((uintptr_t)code) == SYSTEM_UNREADABLE ||
	    entry->checksum != plan_checksum(code, entry->checked_bytes) + plan_checksum(relay, entry->relay.length))
		return "its code differs from its file, as when a debugger or another tool has changed it";
	if (module->plan->checks_itself && hook_setting.is_starting)
		return "it checks its own code when it starts; attach once it has";
	if (entry->needs_one_thread && !(hook_setting.is_starting && libc_is_sure_of_one_thread()))
		return "one of its functions can be hooked only before the program's threads run";
	if ((entry->moves_call && machine_has_shadow_stack()) ||
	    (entry->keeps_registers && !machine_can_keep_registers()))
		return "this processor rules out what one of its functions needs";
	return NULL;
}

static void make_hook(struct patched_module *module, const struct plan_entry *entry, struct hook *hook)
{
	const struct plan *plan = module->plan;
	*hook = (struct hook){ .replacement = hooks_handler(entry->shape, entry->keeps_registers),
			       .shape = entry->shape,
			       .real = module->code + entry->real,
			       .module = module,
			       .entry = module->bias + entry->address,
			       .keeps_registers = entry->keeps_registers,
			       .is_libcs = !LIBC_IS_MUSL && image_find_symbol(&module->image, LIBC_TELLTALE) };
	if (plan->usable_size && !(entry->shape.flags & ENTRY_TAKES_ANY_POINTER))
		hook->usable_size = (size_t(*)(void *))(module->bias + plan->usable_size);
	void *handler = entry->keeps_registers ? (void *)machine_keep_registers : hook->replacement;
	*(struct plan_cells *)(module->code + entry->cells) =
		(struct plan_cells){ (uintptr_t)hook, (uintptr_t)handler };
}

static size_t code_bytes(const struct plan *plan)
{
	return ALIGN_UP((size_t)plan->code_bytes, machine_page_bytes());
}

static size_t mapping_bytes(const struct plan *plan)
{
	return code_bytes(plan) + plan->entry_count * sizeof(struct hook);
}

/* Makes the trampolines and their hooks. Returns why that failed, or NULL. */
static const char *prepare(struct patched_module *module)
{
	const struct plan *plan = module->plan;
	module->code = code_memory_map_near(&module->image, plan, module->is_program, mapping_bytes(plan));
	if (!module->code)
		return "no memory could be mapped near its code";
	module->hooks = (struct hook *)(module->code + code_bytes(plan));
	memcpy(module->code, plan_code(plan), plan->code_bytes);
	for (size_t i = 0; i < plan->fixup_count; i++)
		machine_add_to_displacement(module->code + plan_fixups(plan)[i],
					    module->bias - (uintptr_t)module->code);
	for (size_t i = 0; i < plan->entry_count; i++) {
		const struct plan_entry *entry = &plan_entries(plan)[i];
		if (is_hooked(module->bias + entry->address))
			continue;
		const char *obstacle = find_obstacle(module, entry);
		if (obstacle)
			return obstacle;
		make_hook(module, entry, &module->hooks[i]);
	}
	machine_publish_code(module->code, plan->code_bytes);
	return code_memory_seal(module->code, code_bytes(plan)) ? NULL : "the process may not make memory executable";
}

static void store(const struct patched_module *module, struct plan_write write)
{
	if (write.leads_to_plan)
		machine_add_to_displacement(write.bytes + MACHINE_JUMP_DISPLACEMENT_AT,
					    (uintptr_t)module->code - module->bias);
	if (write.length)
		machine_store_code(module->bias + write.address, write.bytes, write.length);
}

static void write_jumps(const struct patched_module *module)
{
	for (size_t i = 0; i < module->plan->entry_count; i++) {
		if (module->hooks[i].real) {
			store(module, plan_entries(module->plan)[i].relay);
			store(module, plan_entries(module->plan)[i].jump);
		}
	}
}

/* Hooks all of the modules up to `end`, or none. */
static bool commit(size_t end)
{
	size_t opened = finished_count;
	bool is_open = true;
	while (is_open && opened < end) {
		is_open = code_memory_open(&patched_modules[opened].image, patched_modules[opened].plan,
					   &patched_modules[opened].protection);
		opened++;
	}
	if (is_open)
		patched_count = end;
	for (size_t i = finished_count; i < opened; i++) {
		if (is_open)
			write_jumps(&patched_modules[i]);
		code_memory_close(&patched_modules[i].protection);
	}
	finished_count = patched_count;
	return is_open;
}

void entries_finish_in_child(void)
{
	commit(patched_count);
	for (size_t i = patched_count; i < MAX_PATCHED_MODULES && patched_modules[i].plan; i++)
		code_memory_close(&patched_modules[i].protection);
	plans_finish(true);
}

/* Installs the plans for some positions of the request. Returns why that failed, or NULL. */
static const char *install(size_t first, size_t end)
{
	size_t next = patched_count;
	const char *problem = NULL;
	for (size_t position = first; position < end && plans_request.modules[position] && !problem; position++) {
		struct patched_module module = { plans_find(position), .is_program = position == 0 };
		if (!module.plan || next == MAX_PATCHED_MODULES ||
		    !image_read(requested_map(position), &module.image)) {
			problem = "the collector has no plan for it";
			break;
		}
		module.bias = module.image.map->l_addr;
		if (!count_new_entries(&module))
			continue;
		patched_modules[next] = module;
		problem = prepare(&patched_modules[next++]);
	}
	if (!problem && !commit(next))
		problem = "the process may not change its own code";
	for (size_t i = patched_count; i < next; i++)
		if (patched_modules[i].code)
			system_release(patched_modules[i].code, mapping_bytes(patched_modules[i].plan));
	return problem;
}

/* A hook from an earlier recording passes its calls on, unless this one wants it too. */
static void follow_plan(struct hook *hook, const struct plan *plan)
{
	hook->is_off = true;
	for (size_t i = 0; plan && i < plan->entry_count; i++) {
		const struct plan_entry *entry = &plan_entries(plan)[i];
		if (hook->module->bias + entry->address != hook->entry)
			continue;
		hook->is_off = false;
		if (hook->keeps_registers)
			hook->shape = entry->shape;
	}
}

static void install_program(void)
{
	const struct plan *plan = plans_find(0);
	for (size_t i = 0; i < patched_count; i++)
		for (size_t k = 0; patched_modules[i].is_program && k < patched_modules[i].plan->entry_count; k++)
			if (patched_modules[i].hooks[k].real)
				follow_plan(&patched_modules[i].hooks[k], plan);
	hook_setting.built_in_problem = plan ? install(0, 1) : NULL;
	hook_setting.built_in_is_hooked = plan && !hook_setting.built_in_problem;
}

void entries_install(void)
{
	size_t earlier_count = patched_count;
	if (plans_request.modules[0])
		install_program();
	/* The C++ runtime comes last. Its operators end in malloc, so they can do without hooks of their own. */
	if (plans_request.modules[1] && !install(1, WIRE_MAX_PLANS - 1)) {
		hook_setting.awaits_entries = false;
		hook_setting.libraries_are_hooked = true;
		install(WIRE_MAX_PLANS - 1, WIRE_MAX_PLANS);
	}
	plans_finish(patched_count != earlier_count);
}
