#include "agent/inject/marks_package.h"

#include <errno.h>
#include <string.h>

#include "agent/inject/marks_channel.h"
#include "agent/inject/system.h"

EXPORTED int lockstep_package_protocol(void)
{
	return PACKAGE_PROTOCOL;
}

EXPORTED void lockstep_package_status(unsigned int status, unsigned int sending)
{
	const struct channel *channel = channel__lock();

	if (channel->writer) {
		uint32_t *words = writer__header(channel->writer)->status;

		/* The agent reads them in the other order, so it never sees a gap between the two.
		 */
		STORE(words[MARKS_STATUS_SENDING], sending);
		STORE(words[MARKS_STATUS_PACKAGE], status);
	}
	channel__unlock();
}

EXPORTED void lockstep_package_view(struct package_view *view)
{
	const struct channel *channel = channel__lock();

	*view = (struct package_view){ .rank = -1, .has_agent = channel__agent(channel) != NULL };
	memcpy(view->run, channel->run.key, sizeof(view->run));
	if (channel->wake) {
		const uint32_t *controls = writer__header(channel->writer)->controls;

		view->job = (uint64_t)LOAD(controls[MARKS_CONTROL_JOB_HIGH]) << 32 |
			    LOAD(controls[MARKS_CONTROL_JOB_LOW]);
		view->rank = (int32_t)LOAD(controls[MARKS_CONTROL_RANK]);
		view->pid = LOAD(controls[MARKS_CONTROL_PID]);
	}
	view->has_agent &= channel->wake != 0;
	channel__unlock();
}

EXPORTED unsigned int lockstep_package_step(void)
{
	const struct ring_header *agent;
	const struct channel *channel;
	unsigned int options = 0;

	lockstep_step();
	channel = channel__lock();
	agent = channel__agent(channel);
	if (agent)
		options = LOAD(agent->controls[MARKS_CONTROL_OPTIONS]);
	if (options && (channel->step < LOAD(agent->controls[MARKS_CONTROL_FIRST_STEP]) ||
			channel->step >= LOAD(agent->controls[MARKS_CONTROL_END_STEP])))
		options = 0;
	channel__unlock();
	return options;
}

EXPORTED void lockstep_package_operators_begin(uint64_t start_ns)
{
	struct channel *channel = channel__lock();

	channel__send(channel, &(struct mark){ .record.kind = MARK_OPERATORS_BEGIN,
					       .number = channel->step,
					       .start_ns = start_ns });
	channel__unlock();
}

/* Operators leave half of the ring to the steps and actions that go on meanwhile. */
EXPORTED int lockstep_package_operator(const char *name, const char *detail, uint32_t tid,
				       uint64_t start_ns, uint64_t end_ns)
{
	struct mark mark = {
		.record.kind = MARK_OPERATOR, .tid = tid, .start_ns = start_ns, .end_ns = end_ns
	};
	struct channel *channel = channel__lock();
	const struct ring_header *agent = channel__agent(channel);
	int err = agent ? -EAGAIN : -ENOENT;

	if (agent && LOAD(agent->head) - LOAD(agent->tail) < agent->data_bytes / 2 &&
	    channel__send_text(channel, &mark, name, detail))
		err = 0;
	channel__unlock();
	return err;
}

EXPORTED void lockstep_package_lose_operators(uint64_t count)
{
	const struct channel *channel = channel__lock();

	if (channel->writer)
		writer__count(channel->writer, MARKS_LOST_OPERATORS, count);
	channel__unlock();
}

EXPORTED void lockstep_package_warn(const char *sentence)
{
	channel__send_warning(channel__lock(), sentence);
	channel__unlock();
}
