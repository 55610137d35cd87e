/* Writes CUDA source from a checked program. None of a client's text reaches it. */
#include "kernels/expr/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Above this weight, bulky functions are called rather than repeated, which bounds the time to compile. */
enum { MAX_INLINED_WEIGHT = 512 };
/* Too few instructions for the optimiser to get lost in. */
enum { MAX_TRANSPARENT_LENGTH = 12 };
enum { STRETCH_LENGTH = 128 };

#define C_TYPE(id, name, type) [id] = #type,
static const char *const c_types[DTYPE_COUNT] = {FOR_EACH_DTYPE(C_TYPE)};

static const char *const functions[OPCODE_COUNT] = {
#define OPCODE(id, function, ...) [OP_##id] = #function,
#include "kernels/expr/opcodes.def"
#undef OPCODE
};

static void write_value(FILE *out, const struct instruction *code, const struct instruction *instruction)
{
    const char *type = c_types[instruction->dtype];
    uint64_t immediate = instruction->immediate;
    switch (instruction->opcode) {
    case OP_LOAD:
        fprintf(out, "inputs.array%" PRIu64 "[k]", immediate);
        break;
    case OP_SCALAR:
        fprintf(out, "Pack<%s, 1>::load(arguments.operands[%" PRIu64 "], 0)[0]", type, immediate);
        break;
    case OP_INDEX:
        fputs("i", out);
        break;
    case OP_NUMBER:
        fprintf(out, "from_bits<%s>(arguments.numbers[%" PRIu64 "])", type, immediate);
        break;
    case OP_CONSTANT:
        fprintf(out, "from_bits<%s>(0x%" PRIx64 "u)", type, immediate);
        break;
    case OP_CONVERT:
        fprintf(out, "v%u", instruction->inputs[0]);
        break;
    default:
        fprintf(out, "%s_%s(", functions[instruction->opcode],
                dtype_names[code[instruction->inputs[0]].dtype]);
        for (unsigned i = 0; i < instruction->arity; i++)
            fprintf(out, "%sv%u", i ? ", " : "", instruction->inputs[i]);
        fputs(")", out);
    }
}

/* Keeps the optimiser from seeing where an instruction's inputs come from. Its time is exponential on integer
 * chains such as x % 7 * y % 7 * y; and in a long expression it would hold hundreds of repeated terms in
 * local memory, which the driver reserves for every thread that the GPU can run. */
static void hide_inputs(FILE *out, const struct expr *expr, const struct instruction *instruction)
{
    static const char constraints[DTYPE_COUNT] = {
        [DTYPE_I32] = 'r', [DTYPE_I64] = 'l', [DTYPE_U64] = 'l', [DTYPE_F32] = 'f', [DTYPE_F64] = 'd'};
    if (expr->length <= MAX_TRANSPARENT_LENGTH)
        return;
    bool heavy = expr->weight > MAX_INLINED_WEIGHT;
    bool inlined = !heavy || instruction->opcode == OP_QUOTIENT || instruction->opcode == OP_REMAINDER;
    for (unsigned i = 0; i < instruction->arity; i++) {
        const struct instruction *input = &expr->code[instruction->inputs[i]];
        bool worth_seeing =
            (inlined && input->opcode == OP_CONSTANT) || (!heavy && dtype_is_float(input->dtype));
        if (constraints[input->dtype] && !worth_seeing)
            fprintf(out, "        asm%s(\"\" : \"+%c\"(v%u));\n", heavy ? " volatile" : "",
                    constraints[input->dtype], instruction->inputs[i]);
    }
}

/* The assembler sees through hide_inputs, but not through a call. So it shares terms only within a stretch.
 */
static void end_stretch(FILE *out, const struct expr *expr, unsigned end)
{
    fputs("        i = renewed(i);\n", out);
    for (unsigned i = 0; i < end; i++)
        if (expr->code[i].opcode == OP_LOAD || expr->code[i].opcode == OP_SCALAR)
            fprintf(out, "        v%u = renewed(v%u);\n", i, i);
}

static void write_inputs(FILE *out, const struct expr *expr)
{
    const struct instruction *end = expr->code + expr->length;
    fputs("    template <int N> struct Inputs {\n", out);
    for (const struct instruction *at = expr->code; at < end; at++)
        if (at->opcode == OP_LOAD)
            fprintf(out, "        Pack<%s, N> array%" PRIu64 ";\n", c_types[at->dtype], at->immediate);
    fputs("    };\n"
          "    template <int N> PORTABLE Inputs<N> load(uint64_t first) const {\n"
          "        return {\n",
          out);
    for (const struct instruction *at = expr->code; at < end; at++)
        if (at->opcode == OP_LOAD)
            fprintf(out, "            Pack<%s, N>::load(arguments.operands[%" PRIu64 "], first),\n",
                    c_types[at->dtype], at->immediate);
    fputs("        };\n    }\n", out);
}

static void write_source(FILE *out, const struct expr *expr, struct tiling tiling)
{
    fprintf(out,
            "struct Source {\n"
            "    using Value = %s;\n"
            "    static constexpr int WIDTH = %u, UNROLL = %u;\n"
            "    const expr_arguments &arguments;\n",
            c_types[expr_dtype(expr)], tiling.width, tiling.unroll);
    write_inputs(out, expr);
    fputs("    template <int N> PORTABLE Value value(const Inputs<N> &inputs, int k, uint64_t i) const {\n",
          out);
    for (unsigned i = 0; i < expr->length; i++) {
        if (expr->weight > MAX_INLINED_WEIGHT && (i + 1) % STRETCH_LENGTH == 0)
            end_stretch(out, expr, i);
        hide_inputs(out, expr, &expr->code[i]);
        fprintf(out, "        %s v%u = ", c_types[expr->code[i].dtype], i);
        write_value(out, expr->code, &expr->code[i]);
        fputs(";\n", out);
    }
    fprintf(out, "        return v%u;\n    }\n};\n", expr->length - 1);
}

char *expr_generate(const struct expr_kernel *kernel)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    if (kernel->expr.weight > MAX_INLINED_WEIGHT)
        fputs("#define EXPR_OUT_OF_LINE\n", out);
    fprintf(out, "#include \"kernels/expr/scalar.h\"\n#include \"%s\"\n", kernel->loop->header);
    write_source(out, &kernel->expr, kernel->tiling);
    fprintf(
        out,
        "extern \"C\" __global__ void EXPR_LAUNCH_BOUNDS\n"
        "expression(const __grid_constant__ expr_arguments arguments, const __grid_constant__ %s launch) {\n"
        "    %s(Source{arguments}, launch);\n"
        "}\n",
        kernel->loop->parameter, kernel->loop->function);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}
