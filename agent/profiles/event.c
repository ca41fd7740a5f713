#include "agent/profiles/event.h"

static void visit_values(const struct event *event, void (*visit)(const void *value))
{
	visit(event->thread);
	visit(event->stack);
	visit(event->name);
	visit(event->action);
	visit(event->detail);
}

void event__hold(const struct event *event)
{
	visit_values(event, pool__hold);
}

void event__drop(const struct event *event)
{
	visit_values(event, pool__drop);
}
