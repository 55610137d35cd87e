/* What an op is: its parameters, a planner, and a launcher for each back end. */
#pragma once

#include "protocol/array.h"
#include "protocol/text.h"

#ifdef __cplusplus
extern "C" {
#endif

enum backend { BACKEND_CPU, BACKEND_CUDA };

/* What a step is planned for. */
struct target {
    enum backend backend;
    unsigned cpu_threads; /* workers_count of the pool that will run it */
};

enum param_type {
    PARAM_INT,
    PARAM_FLOAT,
    PARAM_BOOL,
    PARAM_STRING,
    PARAM_CHOICE,
    PARAM_CHOICE_OR_FLOATS, /* a choice, or a list of PARAM_LIST_SIZE numbers */
};

enum { OP_MAX_PARAMS = 8, PARAM_LIST_SIZE = 3 };

struct param {
    const char *name;
    enum param_type type;
    const char *summary;
    const char *fallback;       /* the default, as text; NULL if the planner decides. A bool's is false */
    const char *const *choices; /* NULL-ended */
    double min, max;            /* of a number, or of each in a list; both included */
    bool above_min;             /* min itself is refused */
    bool required;
};

/* A parameter, checked against its description. An absent one holds the fallback, if there is one. */
struct param_value {
    bool given; /* by the request */
    bool flag;
    int choice; /* index into choices; -1 for a list, or for none */
    int64_t integer;
    double real;
    double list[PARAM_LIST_SIZE];
    struct text string; /* borrowed until the planner returns */
};

/* x is the previous step's result; src, y, z and w are the job's inputs 0 to 3. */
enum operand { OPERAND_X, OPERAND_SRC, OPERAND_Y, OPERAND_Z, OPERAND_W, OPERAND_COUNT };

struct step {
    const struct op *op;
    struct array_type x;

    /* Set by the planner. */
    struct array_type result;
    uint64_t scratch_bytes;
    /* Time on a GPU, as the bytes that a device copy moves in that time. It decides what counts as a small
     * job and what a user is charged. 0 stands for the bytes of x and the result. */
    uint64_t cost;
    bool batchable; /* must be launched by run_cuda_batch */
    void *plan;     /* the op's own, from malloc; step_release frees it */
};

enum { DEVICE_ALIGNMENT = 256 };

/* The memory of one launch. Each block is aligned and padded to DEVICE_ALIGNMENT, so a launcher may read the
 * padding, though not write it. The result and the scratch overlap nothing, and hold another user's bytes. */
struct step_memory {
    const void *operands[OPERAND_COUNT]; /* NULL for an input that the job lacks */
    void *result;
    void *scratch;
};

enum { MAX_BATCH = 32 };

/* One of the steps that share a launch. They need no scratch, and their results are in mapped host memory. */
struct batch_entry {
    const struct step *step;
    struct step_memory memory;
    /* Mapped host memory. After the result and a system-wide fence, the kernel stores 1 + the nanoseconds
     * that it took by %globaltimer. */
    uint64_t *stamp;
};

struct workers;
struct CUstream_st; /* a cudaStream_t points to one */

struct op {
    const char *name;
    const char *alias;
    const char *summary;
    struct param params[OP_MAX_PARAMS]; /* up to the first without a name */

    /* Runs on the daemon's loop: quick, and never blocks. `values` parallels `params`. `operands` is indexed
     * by enum operand, with NULL for an input that the job lacks. Fails with bad_op. */
    int (*plan)(struct step *step, const struct param_value *values, const struct array_type *const *operands,
                const struct target *target, struct error *err);
    /* Optional: drops what step->plan refers to, even after a failed plan. Never blocks. */
    void (*release)(struct step *step);

    /* Launchers write every byte of the result, and are not called for an empty one. They never allocate,
     * and many run at once. A CUDA launcher only enqueues, and keeps no state on the device outside its
     * scratch. */
    void (*run_cpu)(const struct step *step, const struct step_memory *memory, struct workers *workers);
    int (*run_cuda)(const struct step *step, const struct step_memory *memory, struct CUstream_st *stream,
                    struct error *err);
    /* Optional: up to MAX_BATCH batchable steps in one launch. */
    int (*run_cuda_batch)(const struct batch_entry *entries, size_t count, struct CUstream_st *stream,
                          struct error *err);

    /* Optional, for kernels made at run time. cuda_ready never blocks. Once it is true, or cuda_compile has
     * succeeded on some other thread, the step holds its kernel until it is released. */
    bool (*cuda_ready)(struct step *step);
    int (*cuda_compile)(struct step *step, struct error *err);
};

/* Names a function of a .cu file in a struct op. */
#ifdef GPUJOB_HAVE_CUDA
#define IF_CUDA(function) function
#else
#define IF_CUDA(function) NULL
#endif

/* For planners: sets step->plan to `size` zeroed bytes. On failure, fills `err` with no_memory. */
void *step_allocate_plan(struct step *step, size_t size, struct error *err);

static inline uint64_t divide_up(uint64_t count, uint64_t unit)
{
    return (count + unit - 1) / unit;
}

static inline uint64_t device_align(uint64_t bytes)
{
    return divide_up(bytes, DEVICE_ALIGNMENT) * DEVICE_ALIGNMENT;
}

#ifdef __cplusplus
}
#endif
