/* Reads recordings into a profile. */
#pragma once

#include "analyze/load/load_options.h"
#include "analyze/profile/profile.h"
#include "common/base/error.h"

/* Adds one recording to the profile; "-" is standard input. Set the profile's grouping first. */
bool profile_load(struct profile *profile, const char *path, const struct load_options *options, struct error *err);

/* Follows a recording that is still being written. The profile must be empty, and outlive the loader. */
struct loader;

struct loader *loader_create(struct profile *profile, const char *path, const struct load_options *options,
			     struct error *err);
void loader_destroy(struct loader *loader);

/* Reads only what is new, then replaces the profile's figures. Rows and sites keep their indices. A file with nothing
 * in it yet gives a profile with one input and no costs. After a failure the loader can only be destroyed. */
bool loader_refresh(struct loader *loader, struct error *err);
