/* How a stack frame leads to its caller's on x86-64. */
#pragma once

/* The registers that unwinding follows. `pc` is a return address. */
typedef struct {
    uintptr_t pc, sp;
    StackWord bp; /* with the place where it was saved */
} Registers;

/* Where a frame ends (its CFA, the caller's sp), for one return address. */
typedef struct {
    int32_t offset;    /* of the CFA from its base */
    int16_t bp_offset; /* of the caller's bp from the CFA; 0 if the register still holds it */
    enum __attribute__((packed)) { NO_CALLER, FROM_SP, FROM_BP, REALIGNED } base;
} FrameRule;

/* Those of the function's caller, which must not be inlined. */
#define CALLERS_REGISTERS()                                                              \
    ({                                                                                   \
        const uintptr_t *frame_ = __builtin_frame_address(0);                            \
        (Registers){frame_[1], (uintptr_t)(frame_ + 2), {(uintptr_t)frame_, frame_[0]}}; \
    })

static inline StackWord pc_word(Registers r) { return (StackWord){r.sp - 8, r.pc}; }

/* Part of libgcc's ABI, though no header declares it: the unwinding rules at an address. */
enum { DWARF_BP = 6, DWARF_SP = 7, DWARF_PC = 16, DWARF_COLUMNS = 18 };

struct frame_state {
    void *cfa, *eh_ptr;
    long cfa_offset, args_size, reg_or_offset[DWARF_COLUMNS];
    unsigned short cfa_reg, retaddr_column;
    char saved[DWARF_COLUMNS];
};

struct frame_state *__frame_state_for(void *pc, struct frame_state *state);

/* The address must have unwinding information. */
static inline FrameRule frame_rule_at(uintptr_t address)
{
    enum { SAVED_AT_OFFSET = 1 };
    struct frame_state s;
    if (!__frame_state_for((void *)address, &s)) /* the CFA is an expression */
        return (FrameRule){.base = REALIGNED};
    long bp_offset = s.saved[DWARF_BP] == SAVED_AT_OFFSET ? s.reg_or_offset[DWARF_BP] : 0;
    if (s.saved[DWARF_PC] != SAVED_AT_OFFSET || s.reg_or_offset[DWARF_PC] != -8
        || s.cfa_offset != (int32_t)s.cfa_offset || bp_offset != (int16_t)bp_offset)
        return (FrameRule){.base = NO_CALLER};
    return (FrameRule){s.cfa_offset, bp_offset,
                       s.cfa_reg == DWARF_SP ? FROM_SP : s.cfa_reg == DWARF_BP ? FROM_BP : NO_CALLER};
}

/* To align a frame for AVX, GCC copies the return address above bp, and saves the CFA among the
 * registers below bp. The CFA is the one that points just past the original. */
static inline bool leave_realigned_frame(Thread *t, Registers *r, StackWord **used)
{
    enum { SAVED_REGISTERS = 6 };
    uintptr_t bp = r->bp.value;
    if (bp < r->sp)
        return false;
    StackWord copy = *(*used)++ = read_word(t, bp + 8);
    uintptr_t pc = copy.value;
    for (int slot = 1; pc && slot <= SAVED_REGISTERS; slot++) {
        StackWord cfa = read_word(t, bp - 8 * slot);
        if (cfa.value - (bp + 24) < 2 * PAGE && read_word(t, cfa.value - 8).value == pc) {
            *r = (Registers){pc, cfa.value, read_word(t, bp)};
            *(*used)++ = cfa;
            *(*used)++ = pc_word(*r);
            return true;
        }
    }
    return false;
}

enum { MOST_WORDS_OF_A_FRAME = 4 };

/* False at the end of the stack, and wherever the rule leads to something that cannot be a frame.
 * The words that the outcome depends on are appended at `used`. Most code keeps data in bp. */
static inline bool leave_frame(Thread *t, FrameRule rule, Registers *r, StackWord **used)
{
    if (rule.base == NO_CALLER)
        return false;
    if (rule.base != FROM_SP)
        *(*used)++ = r->bp;
    if (rule.base == REALIGNED)
        return leave_realigned_frame(t, r, used);
    uintptr_t cfa = (rule.base == FROM_SP ? r->sp : r->bp.value) + rule.offset;
    if (cfa <= r->sp)
        return false;
    r->sp = cfa;
    r->pc = read_word(t, cfa - 8).value;
    if (rule.bp_offset)
        r->bp = read_word(t, cfa + rule.bp_offset);
    *(*used)++ = pc_word(*r);
    return r->pc;
}
