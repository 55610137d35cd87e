#include "kernels/op_table.h"

#define OP(name, folder) extern const struct op name##_op;
#include "kernels/ops.def"
#undef OP

const struct op *const op_table[OP_COUNT] = {
#define OP(name, folder) &name##_op,
#include "kernels/ops.def"
#undef OP
};

const struct op *op_find(struct text name)
{
    for (const struct op *const *op = op_table; op < op_table + OP_COUNT; op++)
        if (text_is(name, (*op)->name) || ((*op)->alias && text_is(name, (*op)->alias)))
            return *op;
    return NULL;
}
