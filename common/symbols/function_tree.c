#include "common/symbols/function_tree.h"

#include "common/base/macros.h"
#include "common/symbols/debug_ranges.h"

enum { NESTING_LIMIT = 1000, REFERENCE_LIMIT = 16 };

struct function_body {
	ARRAY(struct function_scope *) scopes; /* Callers before what they inline. */
	struct range_index inlined;            /* To positions in `scopes`. */
};

static void add_functions(struct function_tree *tree, Dwarf_Die parent)
{
	struct debug_unit *unit = tree->unit;
	for (Dwarf_Die entry = entry_first_child(unit, parent); entry; entry = entry_next_sibling(unit, entry)) {
		Dwarf_Half tag = entry_tag(unit, entry), has_children = false;
		if (tag == DW_TAG_subprogram)
			entry_add_ranges(unit, entry, &tree->functions, entry_offset(unit, entry));
		dwarf_die_abbrev_children_flag(entry, &has_children);
		if (has_children && (tag == DW_TAG_namespace || tag == DW_TAG_module))
			*ARRAY_APPEND(&tree->unread_namespaces) = entry_offset(unit, entry);
		else if (has_children)
			*ARRAY_APPEND(&tree->unread_others) = entry_offset(unit, entry);
	}
}

static void add_functions_at(struct function_tree *tree, uint64_t offset)
{
	AUTO_ENTRY Dwarf_Die entry = entry_at(tree->unit, offset);
	if (entry)
		add_functions(tree, entry);
}

/* Most of a C++ unit is declarations inside namespaces and classes, while GCC puts nearly all code at the top level
 * and clang in namespaces. So those come first. Returns false once all is read. */
static bool read_further(struct function_tree *tree)
{
	/* Entries are read in growing steps, because each step is followed by a search of all that was found. */
	size_t step_entries = MAX((size_t)256, tree->functions.ranges.count / 2);
	if (!tree->top_level_read) {
		tree->top_level_read = true;
		add_functions(tree, tree->unit->root);
		return true;
	}
	__auto_type unread = tree->unread_namespaces.count ? &tree->unread_namespaces : &tree->unread_others;
	if (!unread->count)
		return false;
	for (size_t i = 0; i < step_entries && unread->count; i++)
		add_functions_at(tree, unread->items[--unread->count]);
	return true;
}

static bool find_function(struct function_tree *tree, uint64_t address, uint64_t *offset)
{
	while (!range_index_highest(&tree->functions, address, offset))
		if (!read_further(tree))
			return false;
	return true;
}

static const struct function_scope *add_scope(struct function_body *body, const struct function_scope *caller,
					      uint64_t offset)
{
	struct function_scope *scope = must_calloc(1, sizeof *scope);
	*scope = (struct function_scope){ caller, offset };
	*ARRAY_APPEND(&body->scopes) = scope;
	return scope;
}

static void add_inlined(struct debug_unit *unit, struct function_body *body, Dwarf_Die parent,
			const struct function_scope *caller, unsigned depth)
{
	if (depth == NESTING_LIMIT)
		return;
	for (Dwarf_Die entry = entry_first_child(unit, parent); entry; entry = entry_next_sibling(unit, entry)) {
		Dwarf_Half tag = entry_tag(unit, entry);
		if (tag == DW_TAG_inlined_subroutine) {
			entry_add_ranges(unit, entry, &body->inlined, body->scopes.count);
			add_inlined(unit, body, entry, add_scope(body, caller, entry_offset(unit, entry)), depth + 1);
		} else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
			add_inlined(unit, body, entry, caller, depth + 1);
		}
	}
}

static struct function_body *body_at(struct function_tree *tree, uint64_t offset)
{
	uint32_t id = pair_map_get(&tree->body_ids, offset, 0);
	if (id)
		return tree->bodies.items[id - 1];
	struct function_body *body = must_calloc(1, sizeof *body);
	*ARRAY_APPEND(&tree->bodies) = body;
	pair_map_set(&tree->body_ids, offset, 0, tree->bodies.count);
	const struct function_scope *outermost = add_scope(body, NULL, offset);
	AUTO_ENTRY Dwarf_Die entry = entry_at(tree->unit, offset);
	if (entry)
		add_inlined(tree->unit, body, entry, outermost, 0);
	return body;
}

const struct function_scope *function_tree_find(struct function_tree *tree, uint64_t address)
{
	uint64_t offset, innermost = 0;
	if (!find_function(tree, address, &offset))
		return NULL;
	struct function_body *body = body_at(tree, offset);
	range_index_highest(&body->inlined, address, &innermost);
	return body->scopes.items[innermost];
}

static void read_names(struct debug_unit *unit, Dwarf_Die entry, unsigned depth, struct scope_facts *facts)
{
	if (!facts->name)
		facts->name = entry_string(unit, entry, DW_AT_name);
	facts->linkage_name = entry_string(unit, entry, DW_AT_linkage_name);
	if (!facts->linkage_name && unit->version < 4)
		facts->linkage_name = entry_string(unit, entry, DW_AT_MIPS_linkage_name);
	if (facts->linkage_name || depth == REFERENCE_LIMIT)
		return;
	AUTO_ENTRY Dwarf_Die origin = entry_follow(&unit, entry, DW_AT_abstract_origin);
	if (!origin)
		origin = entry_follow(&unit, entry, DW_AT_specification);
	if (origin)
		read_names(unit, origin, depth + 1, facts);
}

/* Whether a member's definition names the first parameter after `this`. */
static bool names_its_parameter(struct debug_unit *unit, Dwarf_Die definition)
{
	for (Dwarf_Die child = entry_first_child(unit, definition); child; child = entry_next_sibling(unit, child)) {
		if (entry_tag(unit, child) != DW_TAG_formal_parameter || entry_flag(unit, child, DW_AT_artificial))
			continue;
		bool named = entry_string(unit, child, DW_AT_name) != NULL;
		cleanup_entry(&child);
		return named;
	}
	return false;
}

static bool is_defaulted(struct debug_unit *unit, Dwarf_Die entry)
{
	uint64_t defaulted = 0;
	return entry_number(unit, entry, DW_AT_defaulted, &defaulted) && defaulted;
}

/* Lambdas, OpenMP regions and the initialisers of globals are artificial too, but their lines are the user's. Of those,
 * only a lambda is declared in a class. clang does not mark "= default", but such a copy seldom names its source. */
static enum author find_author(struct debug_unit *unit, Dwarf_Die entry, unsigned depth)
{
	struct debug_unit *other = unit;
	if (is_defaulted(unit, entry))
		return AUTHOR_COMPILER;
	AUTO_ENTRY Dwarf_Die origin = entry_follow(&other, entry, DW_AT_abstract_origin);
	if (origin)
		return depth < REFERENCE_LIMIT ? find_author(other, origin, depth + 1) : AUTHOR_UNKNOWN;
	AUTO_ENTRY Dwarf_Die declaration = entry_follow(&other, entry, DW_AT_specification);
	const char *name = declaration ? entry_string(other, declaration, DW_AT_name) : NULL;
	if (!name || strncmp(name, "operator()", strlen("operator()")) == 0)
		return AUTHOR_UNKNOWN;
	if (entry_flag(other, declaration, DW_AT_artificial) || is_defaulted(other, declaration))
		return AUTHOR_COMPILER;
	return names_its_parameter(unit, entry) ? AUTHOR_PERSON : AUTHOR_UNKNOWN;
}

struct scope_facts function_tree_describe(struct function_tree *tree, const struct function_scope *scope)
{
	struct scope_facts facts = { 0 };
	AUTO_ENTRY Dwarf_Die entry = entry_at(tree->unit, scope->entry_offset);
	if (!entry)
		return facts;
	read_names(tree->unit, entry, 0, &facts);
	facts.author = find_author(tree->unit, entry, 0);
	if (scope->caller) {
		entry_number(tree->unit, entry, DW_AT_call_file, &facts.call_file);
		entry_number(tree->unit, entry, DW_AT_call_line, &facts.call_line);
	}
	return facts;
}
