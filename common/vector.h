/* vector.h - a growing array that reports a failed allocation. All zeros is an empty one. */
#ifndef LOCKSTEP_VECTOR_H
#define LOCKSTEP_VECTOR_H

#include <stdlib.h>

#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

/* Makes room for one more item in the array that items_address points to. 0 or -ENOMEM. */
int vector__grow(void *items_address, size_t *capacity, size_t count, size_t item_bytes);

/* Appends a value; evaluates to 0 or -ENOMEM. Pointers to items do not survive it. */
#define vector__push(v, ...)                                                                       \
	({                                                                                         \
		int grown_ = vector__grow(&(v)->items, &(v)->capacity, (v)->count,                 \
					  sizeof(__typeof__(*(v)->items)));                        \
		if (!grown_) {                                                                     \
			(v)->items[(v)->count] = (__VA_ARGS__);                                    \
			(v)->count++;                                                              \
		}                                                                                  \
		grown_;                                                                            \
	})

#define vector__each(item, v)                                                                      \
	for (__typeof__ (&*(v)->items)(item) = (v)->items;                                         \
	     (item) && (item) < (v)->items + (v)->count; (item)++)

#define vector__free(v) (free((v)->items), (v)->items = NULL, (v)->count = (v)->capacity = 0)

#endif
