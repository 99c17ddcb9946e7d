/* What the fuzz targets share. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/cursor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Mutations get past no checksum, so an input describes a file and is packed here. It stands for itself, except that
 * the bytes FE FD and a letter begin a part:
 *   R  bytes as they are
 *   Z  a count of zeros in two bytes, then bytes as they are
 *   T  text for a zstd frame
 *   I  text for an index, which is given the length of the part that follows
 *   P  bytes for a replay frame
 *   D  bytes for packed definitions, which are given the length and checksum of the part that follows */
void fuzz_pack(struct cursor input, struct buffer *file);

/* A file in memory. There is one for each number, which the next call empties. */
struct fuzz_file {
	int fd;
	char path[32];
};

enum { FUZZ_FILE_COUNT = 2 };

struct fuzz_file fuzz_file_of(unsigned number, const void *bytes, size_t length);
struct fuzz_file fuzz_packed_file_of(unsigned number, struct cursor input);

/* A command line, split at spaces. */
struct fuzz_words {
	char text[256], *items[32];
	int count;
};

void fuzz_words_init(struct fuzz_words *words, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Ends the run as a finding. */
__attribute__((noreturn)) void fuzz_fail(const char *what);
