/* hash.h - uthash, set to survive a failed allocation: the item's hh.tbl is then NULL. */
#ifndef LOCKSTEP_HASH_H
#define LOCKSTEP_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, bytes, hash) ((hash) = (unsigned)XXH3_64bits(key, bytes))
#include <uthash.h>

/* Empties the table, then calls release(item) for each item that it held. */
#define HASH_RELEASE_ALL(head, release)                                                            \
	do {                                                                                       \
		__typeof__(head) item_ = (head), next_;                                            \
		HASH_CLEAR(hh, head);                                                              \
		for (; item_; item_ = next_) {                                                     \
			next_ = item_->hh.next;                                                    \
			release(item_);                                                            \
		}                                                                                  \
	} while (0)

#endif
