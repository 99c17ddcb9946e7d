#include "analyze/pprof/importer.h"

#include <stdlib.h>

#include "common/format/file_format.h"

/* In `modules`, for a path that has held different builds. A frame does not say which it is from. */
#define SEVERAL_BUILDS UINT32_MAX

void sample_importer_deinit(struct sample_importer *importer)
{
	free(importer->stack_ids);
	free(importer->location_ids);
	pair_map_deinit(&importer->modules);
	free(importer->path.items);
}

static void prepare(struct sample_importer *importer)
{
	const struct profile *profile = importer->profile;
	importer->stack_ids = must_calloc(profile->stacks.count, sizeof *importer->stack_ids);
	importer->location_ids = must_calloc(profile->frames.count, sizeof *importer->location_ids);
	for (size_t i = 0; i < profile->modules.count; i++) {
		const struct module_file *module = &profile->modules.items[i];
		uint32_t known = pair_map_get(&importer->modules, (uintptr_t)module->path, 0);
		bool differs = known == SEVERAL_BUILDS ||
			       (known && profile->modules.items[known - 1].build_id != module->build_id);
		pair_map_set(&importer->modules, (uintptr_t)module->path, 0, differs ? SEVERAL_BUILDS : i + 1);
	}
}

static const char *build_id_of(const struct sample_importer *importer, const char *module)
{
	uint32_t known = pair_map_get(&importer->modules, (uintptr_t)module, 0);
	return known && known != SEVERAL_BUILDS ? importer->profile->modules.items[known - 1].build_id : "";
}

static uint32_t import_frame(struct sample_importer *importer, uint32_t index)
{
	const struct frame *frame = &importer->profile->frames.items[index];
	if (!importer->location_ids[index])
		importer->location_ids[index] = samples_add_location(
			importer->samples, &(struct sample_frame){ frame->function, frame->file, frame->module,
								   build_id_of(importer, frame->module), frame->line });
	return importer->location_ids[index];
}

static uint32_t import_stack(struct sample_importer *importer, uint32_t node)
{
	const struct stack *stacks = importer->profile->stacks.items;
	for (; node && !importer->stack_ids[node]; node = stacks[node].parent)
		*ARRAY_APPEND(&importer->path) = node;
	uint32_t stack = importer->stack_ids[node];
	while (importer->path.count) {
		node = importer->path.items[--importer->path.count];
		stack = samples_add_stack(importer->samples, stack, import_frame(importer, stacks[node].frame));
		importer->stack_ids[node] = stack;
	}
	return stack;
}

static uint32_t cut_stack(struct sample_importer *importer, uint32_t stack)
{
	struct samples *samples = importer->samples;
	for (; importer->path.count < PPROF_DEPTH_LIMIT - 1; stack = samples->stacks.items[stack - 1].parent)
		*ARRAY_APPEND(&importer->path) = samples->stacks.items[stack - 1].location;
	stack = samples_add_marker(samples, FILE_FUNCTION_CUT);
	while (importer->path.count)
		stack = samples_add_stack(samples, stack, importer->path.items[--importer->path.count]);
	return stack;
}

/* Allocator wrappers are left out, so that pprof's flat figures are the sites'. The native frames under a script's
 * line are worth keeping. */
static uint32_t innermost_node(const struct profile *profile, const struct row *row)
{
	uint32_t site_node = row_site_node(profile, row);
	return profile_stack_frame(profile, site_node)->script ? row->stack : site_node;
}

void sample_importer_add(struct sample_importer *importer, uint32_t row, const char *program,
			 const struct sample_labels *labels, const int64_t *values)
{
	bool has_value = false;
	for (enum sample_value value = 0; value < SAMPLE_VALUES; value++)
		has_value |= values[value] != 0;
	if (!has_value)
		return;
	if (!importer->stack_ids)
		prepare(importer);
	struct samples *samples = importer->samples;
	if (!samples->mappings.count && *program == '/')
		samples_add_mapping(samples, program, build_id_of(importer, program));
	uint32_t stack = import_stack(importer, innermost_node(importer->profile, &importer->profile->rows.items[row]));
	if (importer->limits_depth && samples->stacks.items[stack - 1].depth > PPROF_DEPTH_LIMIT)
		stack = cut_stack(importer, stack);
	samples_add(samples, stack, labels, values);
}
