/* A core file, the kernel's or gcore's, as an image. Pages that it leaves out come from the files that were mapped. */
#pragma once

#include "common/heap/image.h"

/* Fills an empty image, which borrows the descriptor. Release it whether this succeeds or not. */
bool core_image(struct image *image, int fd, struct error *err);
