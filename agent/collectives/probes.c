#include "agent/collectives/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "agent/collectives/layout.h"
#include "agent/probes/probe_site.h"
#include "common/log.h"

#define MAX_CODE_BYTES 2048
#define PROLOGUE_BYTES 64

static uint32_t field_of(struct object *object, const char *function,
			 uint32_t (*find)(const uint8_t *code, size_t size))
{
	uint8_t code[MAX_CODE_BYTES];
	struct symbol symbol;

	if (object__find_export(object, function, &symbol) || symbol.size > sizeof(code) ||
	    object__read(object, symbol.address, code, symbol.size))
		return 0;
	return find(code, symbol.size);
}

static void read_layout(struct collective_target *target, enum function_set set,
			struct object *object)
{
	if (set == SET_NCCL_CALLS) {
		uint32_t rank = field_of(object, "ncclCommUserRank", layout__copied_field);
		uint32_t size = field_of(object, "ncclCommCount", layout__copied_field);

		target->rank_offset = size == rank + sizeof(int32_t) ? rank : 0;
		log_debug("collectives: %s keeps a communicator's rank at offset %u",
			  object__name(object), target->rank_offset);
	} else if (set == SET_GLOO_CALLS) {
		target->counter_offset = field_of(object, "_ZN4c10d16ProcessGroupGloo7nextTagEv",
						  layout__updated_field);
	}
}

bool collective_probes__add_file(struct collective_probes *probes, struct object *object)
{
	bool added = false;

	for (int set = 0; set < SET_COUNT; set++) {
		if (probes->sets[set].object || !function_set__is_in(set, object__name(object)))
			continue;
		object__hold(object);
		probes->sets[set].object = object;
		read_layout(&probes->target, set, object);
		added = true;
	}
	return added;
}

static int find_point(struct object *object, size_t row, bool on_return, struct probe_point *out)
{
	const struct collective_function *function = &collective_functions[row];
	bool makes = collective_function__makes_communicator(function);
	struct probe_site site = { 0 };
	uint8_t code[PROLOGUE_BYTES];
	struct symbol symbol;

	if ((on_return && !makes) || object__find_export(object, function->symbol, &symbol))
		return -ENOENT;
	symbol.size = MIN(symbol.size, sizeof(code));
	/* A return probe must be at the very start, and then its entry probe shares the trap. */
	if (!makes && !object__read(object, symbol.address, code, symbol.size))
		site = probe_site__choose(code, symbol.size);
	*out = (struct probe_point){ .cookie.function = row };
	out->cookie.stack_bytes = site.stack_bytes;
	return object__address_to_offset(object, symbol.address + site.offset, &out->offset);
}

static int attach(struct collective_probes *probes, enum function_set set, bool on_return)
{
	struct prober *prober = on_return ? probes->probers->returns : probes->probers->entries;
	struct probe_point points[COLLECTIVE_MAX_FUNCTIONS];
	struct object *object = probes->sets[set].object;
	size_t count = 0;

	for (size_t row = 0; row < collective_function_count; row++)
		if (collective_functions[row].set == set &&
		    !find_point(object, row, on_return, &points[count]))
			count++;
	if (!count)
		return 0;
	prober__await_removal(prober, probes->pid);
	return prober__attach(prober, object__fd(object), points, count, probes->pid,
			      on_return ? &probes->sets[set].returns : &probes->sets[set].entries);
}

int collective_probes__attach(struct collective_probes *probes, enum function_set set)
{
	struct object *object = probes->sets[set].object;
	int err;

	if (!object || probes->sets[set].entries)
		return 0;
	err = attach(probes, set, true) ?: attach(probes, set, false);
	if (err)
		collective_probes__detach(probes, set);
	if (err && err != -ESRCH)
		log_warn_limited("collectives: cannot probe %s: %s; probes need root and a kernel "
				 "with CONFIG_UPROBE_EVENTS",
				 object__name(object), strerror(-err));
	return err;
}

void collective_probes__detach(struct collective_probes *probes, enum function_set set)
{
	prober__detach(probes->probers->entries, probes->sets[set].entries);
	prober__detach(probes->probers->returns, probes->sets[set].returns);
	probes->sets[set].entries = probes->sets[set].returns = NULL;
}

int collective_probes__aim(const struct collective_probes *probes)
{
	int err =
		bpf_map_update_elem(probes->probers->targets_fd, &probes->pid, &probes->target, 0);

	if (err)
		log_warn_limited("collectives: cannot follow process %u: %s; there are too many",
				 probes->pid, strerror(-err));
	return err;
}

void collective_probes__clear(struct collective_probes *probes)
{
	bpf_map_delete_elem(probes->probers->targets_fd, &probes->pid);
	for (int set = 0; set < SET_COUNT; set++) {
		collective_probes__detach(probes, set);
		object__drop(probes->sets[set].object);
		probes->sets[set].object = NULL;
	}
}
