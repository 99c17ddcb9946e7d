#include "analyze/report/text.h"

#include "analyze/report/closing.h"

void text_write(FILE *out, const struct profile *profile, UNUSED const struct text_options *options)
{
	closing_write(out, profile);
}
