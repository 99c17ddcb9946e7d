/* Turns the records of a Ruby heap dump into a graph. Classes and targets can come after their first use, so both
 * are resolved at the end. */
#pragma once

#include "analyze/graph/sources/ruby_record.h"
#include "common/base/error.h"
#include "common/heap/graph.h"

struct ruby_builder;

struct ruby_builder *ruby_builder_create(struct graph *graph);
void ruby_builder_destroy(struct ruby_builder *builder);

/* Fails only at the graph's limits. */
bool ruby_builder_add(struct ruby_builder *builder, const struct ruby_record *record, struct error *err);
void ruby_builder_finish(struct ruby_builder *builder);
