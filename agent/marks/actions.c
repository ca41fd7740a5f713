#include "agent/marks/actions.h"

#include <string.h>

#include "agent/inject/marks_ring.h"
#include "common/macros.h"

#define MAX_TRACKS 1024
/* 2 MB. Beyond it, the older half of the busiest thread's past goes. */
#define MAX_CHANGES 131072

/* From this time on, `name` is the innermost action. */
struct change {
	uint64_t time_ns;
	const char *name;
};

struct action_track {
	uint32_t tid;
	VECTOR(struct change) changes;
};

static struct action_track *find_track(const struct actions *actions, uint32_t tid)
{
	vector__each(track, &actions->tracks)
		if (track->tid == tid)
			return track;
	return NULL;
}

static size_t count_changes_until(const struct action_track *track, uint64_t time_ns)
{
	size_t low = 0, high = track->changes.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (track->changes.items[middle].time_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void forget(struct actions *actions, struct action_track *track, size_t count)
{
	struct change *changes = track->changes.items;

	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		pool__drop(changes[i].name);
	track->changes.count -= count;
	actions->changes -= count;
	memmove(changes, changes + count, track->changes.count * sizeof(*changes));
}

static void make_room(struct actions *actions)
{
	struct action_track *busiest = actions->tracks.items;

	vector__each(track, &actions->tracks)
		if (track->changes.count > busiest->changes.count)
			busiest = track;
	forget(actions, busiest, busiest->changes.count / 2);
}

static void note_change(struct actions *actions, uint32_t tid, struct change change)
{
	struct action_track *track = find_track(actions, tid);

	if (!track) {
		if (actions->tracks.count >= MAX_TRACKS ||
		    vector__push(&actions->tracks, (struct action_track){ .tid = tid }))
			return;
		track = &actions->tracks.items[actions->tracks.count - 1];
	}
	if (actions->changes >= MAX_CHANGES)
		make_room(actions);
	if (track->changes.count)
		change.time_ns =
			MAX(change.time_ns, track->changes.items[track->changes.count - 1].time_ns);
	if (vector__push(&track->changes, change))
		return;
	pool__hold(change.name);
	actions->changes++;
}

static void end_at(struct actions *actions, size_t place, uint64_t time_ns)
{
	struct action *open = actions->open.items, ended = open[place];
	struct change change = { time_ns, NULL };

	memmove(open + place, open + place + 1, (--actions->open.count - place) * sizeof(*open));
	for (size_t i = actions->open.count; i && !change.name; i--)
		if (open[i - 1].thread->tid == ended.thread->tid)
			change.name = open[i - 1].name;
	note_change(actions, ended.thread->tid, change);
	pool__drop(ended.thread);
	pool__drop(ended.name);
}

void actions__begin(struct actions *actions, const struct action *action)
{
	if (actions->open.count >= MARKS_MAX_OPEN)
		end_at(actions, 0, action->start_ns);
	if (vector__push(&actions->open, *action))
		return;
	pool__hold(action->thread);
	pool__hold(action->name);
	note_change(actions, action->thread->tid,
		    (struct change){ action->start_ns, action->name });
}

void actions__end(struct actions *actions, uint64_t handle, uint64_t time_ns)
{
	size_t place = actions->open.count;

	while (place && actions->open.items[place - 1].handle != handle)
		place--;
	if (place)
		end_at(actions, place - 1, time_ns);
}

void actions__end_all(struct actions *actions, uint64_t time_ns)
{
	while (actions->open.count)
		end_at(actions, actions->open.count - 1, time_ns);
}

const char *actions__at(const struct actions *actions, uint32_t tid, uint64_t time_ns)
{
	const struct action_track *track = find_track(actions, tid);
	size_t count = track ? count_changes_until(track, time_ns) : 0;

	return count ? track->changes.items[count - 1].name : NULL;
}

void actions__trim(struct actions *actions, uint64_t time_ns)
{
	size_t kept = 0;

	vector__each(track, &actions->tracks) {
		size_t count = count_changes_until(track, time_ns);

		/* The last of them may name an action that was still open then. */
		if (count && track->changes.items[count - 1].name)
			count--;
		forget(actions, track, count);
		if (track->changes.count)
			actions->tracks.items[kept++] = *track;
		else
			vector__free(&track->changes);
	}
	actions->tracks.count = kept;
}

void actions__release(struct actions *actions)
{
	actions__end_all(actions, 0);
	vector__each(track, &actions->tracks) {
		forget(actions, track, track->changes.count);
		vector__free(&track->changes);
	}
	vector__free(&actions->tracks);
	vector__free(&actions->open);
}
