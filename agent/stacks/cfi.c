#include "agent/stacks/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <stdlib.h>

#define MAX_OPERATIONS 64
#define MAX_START_PROBES 8

#define SECTION_NAMES "\0.eh_frame"

/* libdw takes CFI only from an ELF file, and keeps all that it reads: it gets a throwaway one. */
struct wrapper {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[16];
	uint8_t data[];
};

static struct wrapper *wrap(const struct excerpt *excerpt)
{
	struct wrapper *wrapper = malloc(sizeof(*wrapper) + excerpt->bytes);

	if (!wrapper)
		return NULL;
	*wrapper = (struct wrapper){
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_machine = NATIVE_ELF_MACHINE,
			    .e_version = EV_CURRENT,
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_shoff = offsetof(struct wrapper, sections),
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = ARRAY_SIZE(wrapper->sections),
			    .e_shstrndx = 1 },
		.sections[1] = { .sh_type = SHT_STRTAB,
				 .sh_offset = offsetof(struct wrapper, names),
				 .sh_size = sizeof(SECTION_NAMES) },
		.sections[2] = { .sh_name = 1,
				 .sh_type = SHT_PROGBITS,
				 .sh_addr = excerpt->address,
				 .sh_offset = offsetof(struct wrapper, data),
				 .sh_size = excerpt->bytes },
		.names = SECTION_NAMES,
	};
	memcpy(wrapper->data, excerpt->data, excerpt->bytes);
	return wrapper;
}

static int add_expression(struct rule *rule, unsigned int target, const Dwarf_Op *ops, size_t count)
{
	struct expression *expression;

	if (!count || count > MAX_OPERATIONS)
		return -EBADMSG;
	expression = malloc(sizeof(*expression) + count * sizeof(struct operation));
	if (!expression)
		return -ENOMEM;
	expression->next = rule->expressions;
	expression->target = target;
	expression->count = count;
	for (size_t i = 0; i < count; i++)
		expression->operations[i] = (struct operation){ ops[i].number, ops[i].number2,
								ops[i].offset, ops[i].atom };
	rule->expressions = expression;
	return 0;
}

static int convert_register(Dwarf_Frame *frame, unsigned int target, struct rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, (int)target, room, &ops, &count))
		return -EBADMSG;
	if (!count) {
		/* An undefined return address is how CFI marks the outermost frame. */
		if (target == DWARF_PC && ops)
			rule->kind = RULE_ROOT;
		return 0;
	}
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa) {
		if (target == DWARF_SP && ops[1].atom == DW_OP_stack_value)
			return 0; /* the default: sp is the CFA */
		if (ops[1].atom == DW_OP_plus_uconst &&
		    rule__add_save(rule, target, (int64_t)ops[1].number))
			return 0;
	}
	return add_expression(rule, target, ops, count);
}

static int convert(Dwarf_Frame *frame, struct rule *rule, struct range *row)
{
	Dwarf_Op *ops;
	size_t count;
	bool signal;
	int err = 0;

	if (dwarf_frame_info(frame, &row->start, &row->end, &signal) != DWARF_PC)
		return -EBADMSG;
	rule->kind = signal ? RULE_SIGNAL : RULE_CALL;
	for (unsigned int target = DWARF_REGISTERS; !err && target-- > 0;)
		err = convert_register(frame, target, rule);
	if (err || rule->kind == RULE_ROOT)
		return err;

	if (dwarf_frame_cfa(frame, &ops, &count))
		return -EBADMSG;
	if (count == 1 && ops->atom == DW_OP_bregx && ops->number < DWARF_REGISTERS &&
	    (int64_t)ops->number2 == (int32_t)ops->number2) {
		rule->cfa_register = ops->number;
		rule->cfa_offset = (int32_t)ops->number2;
		return 0;
	}
	rule->cfa_register = EXPRESSION_CFA;
	return add_expression(rule, EXPRESSION_CFA, ops, count);
}

/* After DW_CFA_restore_state libdw gives the start of the remembered row, which is too early. */
static uint64_t true_start(Dwarf_CFI *cfi, struct range row, uint64_t address)
{
	for (int i = 0; i < MAX_START_PROBES && row.start < address; i++) {
		Dwarf_Frame *frame;
		Dwarf_Addr end;

		if (dwarf_cfi_addrframe(cfi, row.start, &frame))
			break;
		dwarf_frame_info(frame, NULL, &end, NULL);
		free(frame);
		if (end > address)
			return row.start;
		row.start = end;
	}
	return address;
}

int cfi__rule(const struct excerpt *excerpt, uint64_t address, struct rule *rule, struct range *row)
{
	struct wrapper *wrapper = wrap(excerpt);
	Dwarf_Frame *frame = NULL;
	int err = -EBADMSG;
	Dwarf_CFI *cfi;
	Elf *elf;

	*rule = (struct rule){ 0 };
	if (!wrapper)
		return -ENOMEM;
	elf_version(EV_CURRENT);
	elf = elf_memory((char *)wrapper, sizeof(*wrapper) + excerpt->bytes);
	cfi = elf ? dwarf_getcfi_elf(elf) : NULL;
	if (cfi && !dwarf_cfi_addrframe(cfi, address, &frame))
		err = convert(frame, rule, row);
	if (err)
		rule__release(rule);
	else
		row->start = true_start(cfi, *row, address);

	free(frame);
	dwarf_cfi_end(cfi);
	elf_end(elf);
	free(wrapper);
	return err;
}
