/*
 * syncs.h - the entry and return probes on one process's calls that synchronise or copy. The kernel
 * reports a return only while its probe is there, so they stay while a traced call is under way.
 * Main thread only.
 */
#ifndef LOCKSTEP_SYNCS_H
#define LOCKSTEP_SYNCS_H

#include "agent/gpu/driver/probe_set.h"

/* What all processes share. Without probers, nothing is probed. */
struct sync_host {
	struct prober *entries, *returns;
	int open_calls_fd;
};

struct syncs {
	const struct sync_host *host;
	struct probe_set entries, returns;
	bool attached;
};

typedef void (*sync_visitor)(void *context, struct sync_record *call);

struct syncs syncs__make(const struct sync_host *host, uint32_t pid);
void syncs__add_driver(struct syncs *syncs, struct object *driver);
/* Probes the drivers that are not probed yet. Returns 0, or logs and gives -errno. */
int syncs__attach(struct syncs *syncs, bool with_rare);
bool syncs__have_open_calls(const struct syncs *syncs);
/* Visits the calls that are under way, and returns how many. They return unharmed, and unseen. */
uint64_t syncs__detach(struct syncs *syncs, sync_visitor visit, void *context);
void syncs__clear(struct syncs *syncs); /* after detaching; forgets the drivers */

#endif
