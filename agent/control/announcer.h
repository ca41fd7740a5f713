/* announcer.h - sends this node's heartbeats and capture statuses. Main thread only. */
#ifndef LOCKSTEP_ANNOUNCER_H
#define LOCKSTEP_ANNOUNCER_H

#include "agent/control/roster.h"
#include "agent/profiles/outbox.h"

/* What this agent can do on its node. Each field is a member of a heartbeat's `abilities`. */
struct abilities {
	bool offcpu;
	bool launch_windows; /* always-on GPU windows; captures trace launches without them */
	bool fast_probes;    /* uprobe_multi links */
	bool nvml;
};

struct announcer {
	struct abilities abilities;
	const char *node;
	uint64_t agent_run;
	message_sink sink;
	void *sink_context;
	uint64_t serial; /* of the last message */
};

/* Adds the version, the node and the time. */
void announcer__send(struct announcer *announcer, const json_t *status);
/* `leaving` marks the last one of this run. */
void announcer__beat(struct announcer *announcer, const struct roster *roster, bool leaving);

#endif
