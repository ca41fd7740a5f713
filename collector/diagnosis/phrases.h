/* phrases.h - pieces of a finding's sentences, returned by value: use them as f(x).text. */
#ifndef LOCKSTEP_DIAGNOSIS_PHRASES_H
#define LOCKSTEP_DIAGNOSIS_PHRASES_H

#include "collector/diagnosis/codebook.h"
#include "collector/diagnosis/finding.h"

struct phrase {
	char text[400];
};

struct phrase phrase__duration(double ns); /* "1.25 s", "340 ms" */
/* "rank 3", "ranks 0-7, 12", cut short if long. The ranks ascend. */
struct phrase phrase__ranks(const int32_t *ranks, size_t count);
/* The start of a sentence: "Rank 3 on node7", "Ranks 0-15 on 2 nodes". */
struct phrase phrase__culprits(const struct finding *finding);
struct phrase phrase__rank(int32_t rank); /* "Rank 3", or "The process" */
/* "augment (data.py:12)" */
struct phrase phrase__line(const struct codebook *book, const struct code_line *line);
struct phrase phrase__name(const char *name); /* cut short if long */

void finding__set_line(struct finding *finding, const struct codebook *book,
		       const struct code_line *line);
/* Picks a verb's form for the finding's ranks. */
const char *finding__verb(const struct finding *finding, const char *one, const char *many);

#endif
