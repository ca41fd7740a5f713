/*
 * control.h - connects the capture machine to the agent: requests in, statuses out, events into
 * sessions, and detail switched on in the modules that collect it. Main thread only.
 */
#ifndef LOCKSTEP_CONTROL_H
#define LOCKSTEP_CONTROL_H

#include "agent/captures/capture.h"
#include "agent/control/announcer.h"
#include "agent/pipeline.h"
#include "common/kafka.h"

/* A module that does more during a capture. Any callback may be NULL. None may keep `capture`. */
struct capture_source {
	/* Collect what capture->request asks of the process. NULL: go back to the usual. */
	void (*collect)(void *context, struct process *process, const struct capture *capture);
	/*
	 * The process's share is over. Give the recorder what is still open or on its way, such as
	 * a wait that goes on. Returning false asks for a later call, which `force` refuses. It may
	 * be called again after it has returned true, while other modules or processes hold out.
	 */
	bool (*settle)(void *context, struct process *process, struct capture *capture, bool force);
	/* Give the recorder a KIND_THREAD event for each of the process's threads. As `settle`. */
	bool (*dump)(void *context, struct process *process, struct capture *capture, bool force);
	/* Obeys a `mode` request. Returns the status that answers it. */
	json_t *(*set_mode)(void *context, const struct request *request);
	void *context;
	/* Called once, after every source has settled and just before the process's share is sent.
	 */
	void (*close)(void *context, struct process *process, struct capture *capture);
};

/* What these point to must outlive the control. */
struct control_options {
	const char *node, *data_dir;
	const struct kafka_options *kafka;
	message_sink sink;
	void *sink_context;
	const char *capture_all; /* the id of a capture from start to exit, or NULL */
};

struct control;

/* Returns 0, or -errno after logging the cause. */
int control__new(const struct pipeline_parts *parts, const struct control_options *options,
		 struct control **out);
void control__free(struct control *ctl); /* accepts NULL */
int control__add_source(struct control *ctl, const struct capture_source *source);
/* For the heartbeats. */
void control__set_abilities(struct control *ctl, struct abilities abilities);
/* Call it after every source has joined the loop and the process table, so that they go first. */
int control__connect(struct control *ctl);
/* Forgets the last minute's events, to free their memory. */
void control__shed_history(struct control *ctl);
/* After the last events: closes the captures and says that the node is leaving. */
void control__finish(struct control *ctl);

/* The capture whose detail is on for the process, or NULL. Do not keep it. */
const struct capture *control__capture_of(const struct process *process);

/* The process's steps have ceased, and any later ones will be numbered afresh. */
void control__forget_steps(struct process *process);

/* A process's own start and stop, as machine__enter() and machine__leave(). */
void control__enter(struct control *ctl, struct process *process, struct request *request,
		    uint64_t time_ns);
void control__leave(struct control *ctl, struct process *process, const char *id, uint64_t time_ns);

#endif
