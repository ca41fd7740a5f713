#include "agent/stacks/epilogue.h"

#define WORD ((int64_t)sizeof(uint64_t))
#define MAX_STORES 24
#define MAX_FORKS 16
#define VISITED_SLOTS 1024

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_SUM,   /* a register as it was at the pc, plus an offset */
	VALUE_LOADED /* the word that was at such a sum */
};

struct value {
	uint8_t kind, base;
	int32_t offset;
};

struct path {
	uint64_t pc;
	struct value registers[DWARF_REGISTERS];
	struct {
		struct value address, value;
	} stores[MAX_STORES];
	size_t store_count;
};

struct search {
	struct path path;
	struct path forks[MAX_FORKS]; /* a ring of the latest branches not taken */
	size_t fork_top, fork_count;
	uint32_t visited[VISITED_SLOTS]; /* jumps and branches, by the low half of their address */
};

static struct value value_of(const struct path *path, uint8_t number, int64_t offset)
{
	struct value value = number == NO_REGISTER ? (struct value){ 0 } : path->registers[number];
	int64_t sum = value.offset + offset;

	if ((offset && value.kind != VALUE_SUM) || sum != (int32_t)sum)
		return (struct value){ 0 };
	value.offset = (int32_t)sum;
	return value;
}

static size_t find_store(const struct path *path, struct value address)
{
	size_t i = 0;

	while (i < path->store_count && (path->stores[i].address.base != address.base ||
					 path->stores[i].address.offset != address.offset))
		i++;
	return i;
}

static void store(struct path *path, struct value address, struct value value)
{
	size_t i = find_store(path, address);

	if (address.kind != VALUE_SUM || i == MAX_STORES)
		return;
	path->stores[i].address = address;
	path->stores[i].value = value;
	path->store_count += i == path->store_count;
}

static struct value load(const struct path *path, struct value address)
{
	size_t i = find_store(path, address);

	if (address.kind != VALUE_SUM)
		return (struct value){ 0 };
	if (i < path->store_count)
		return path->stores[i].value;
	address.kind = VALUE_LOADED;
	return address;
}

static void assign(struct path *path, uint8_t number, struct value value)
{
	if (number != NO_REGISTER)
		path->registers[number] = value;
}

static void pop(struct path *path, uint8_t number)
{
	struct value value = load(path, path->registers[DWARF_SP]);

	assign(path, DWARF_SP, value_of(path, DWARF_SP, WORD));
	assign(path, number, value);
}

/* Returns whether the rule after the instruction may differ from the one before it. */
static bool execute(struct path *path, const struct instruction *in)
{
	switch (in->effect) {
	case EFFECT_SET:
		assign(path, in->to, value_of(path, in->from, in->offset));
		return in->to == DWARF_SP || (in->from == DWARF_SP && in->to != NO_REGISTER &&
					      (!in->offset || DWARF_CALLEE_SAVED >> in->to & 1));
	case EFFECT_LOAD:
		assign(path, in->to, load(path, value_of(path, in->from, in->offset)));
		return in->to == DWARF_SP;
	case EFFECT_STORE:
		if ((in->to != DWARF_SP && in->to != DWARF_FP) ||
		    !(DWARF_CALLEE_SAVED >> in->from & 1))
			return false;
		store(path, value_of(path, in->to, in->offset), value_of(path, in->from, 0));
		return true;
	case EFFECT_PUSH:
		store(path, value_of(path, DWARF_SP, -WORD), value_of(path, in->from, 0));
		assign(path, DWARF_SP, value_of(path, DWARF_SP, -WORD));
		return true;
	case EFFECT_POP:
		pop(path, in->to);
		return true;
	case EFFECT_LEAVE:
		assign(path, DWARF_SP, path->registers[DWARF_FP]);
		pop(path, DWARF_FP);
		return true;
	default:
		return false;
	}
}

static bool make_rule(const struct path *path, struct rule *rule)
{
	struct value cfa = value_of(path, DWARF_SP, WORD);

	if (cfa.kind != VALUE_SUM || (cfa.base == DWARF_SP && cfa.offset < WORD))
		return false;
	*rule = (struct rule){ .kind = RULE_CALL,
			       .cfa_register = cfa.base,
			       .cfa_offset = cfa.offset };
	rule__add_save(rule, DWARF_PC, -WORD);
	for (unsigned int number = 0; number < DWARF_REGISTERS; number++) {
		struct value value = path->registers[number];

		if (DWARF_CALLEE_SAVED >> number & 1 && value.kind == VALUE_LOADED &&
		    value.base == cfa.base)
			rule__add_save(rule, number, (int64_t)value.offset - cfa.offset);
	}
	return true;
}

/* A collision only makes the search go round a loop again, which its budget bounds. */
static bool first_visit(struct search *search, uint64_t address)
{
	uint32_t *slot = &search->visited[address / 2 % VISITED_SLOTS];
	bool first = *slot != (uint32_t)address;

	*slot = address;
	return first;
}

static void fork_to(struct search *search, uint64_t target)
{
	struct path *fork = &search->forks[search->fork_top++ % MAX_FORKS];

	*fork = search->path;
	fork->pc = target;
	search->fork_count = MIN(search->fork_count + 1, MAX_FORKS);
}

/* Moves on from an instruction. False at a dead end. */
static bool advance(struct search *search, const struct instruction *in)
{
	uint64_t address = search->path.pc;

	search->path.pc += in->bytes;
	switch (in->effect) {
	case EFFECT_BRANCH:
		if (!first_visit(search, address))
			return false;
		fork_to(search, in->target);
		return true;
	case EFFECT_JUMP:
		search->path.pc = in->target;
		return in->destination == DESTINATION_DIRECT && first_visit(search, address);
	case EFFECT_RETURN:
	case EFFECT_TRAP:
		return false;
	default:
		return true;
	}
}

/* A jump through a slot is a tail call: the stack is then as at a return. */
static bool returns(const struct instruction *in)
{
	return in->effect == EFFECT_RETURN ||
	       (in->effect == EFFECT_JUMP && in->destination == DESTINATION_SLOT);
}

uint64_t epilogue__derive(struct code *code, uint64_t pc, uint64_t function_end, struct rule *rule)
{
	struct search search = { .path.pc = pc };
	struct path *path = &search.path;
	uint64_t same_until = pc + 1;
	bool same = true;

	*rule = (struct rule){ 0 };
	for (unsigned int number = 0; number < DWARF_REGISTERS; number++)
		path->registers[number] = (struct value){ VALUE_SUM, number, 0 };
	if (pc == function_end)
		return same_until;

	for (;;) {
		struct instruction in;
		bool alive = code__decode(code, path->pc, &in);

		if (same)
			same_until = path->pc + 1;
		if (alive && returns(&in) && make_rule(path, rule))
			return same_until;
		if (alive) {
			same &= !execute(path, &in) && in.effect != EFFECT_JUMP;
			alive = advance(&search, &in) &&
				(in.effect == EFFECT_JUMP || path->pc != function_end);
		}
		if (alive)
			continue;
		if (!search.fork_count)
			return same_until;
		same = false;
		search.fork_count--;
		*path = search.forks[--search.fork_top % MAX_FORKS];
	}
}
