#include "client/gpuctl/steps/ops.h"

static int run_ops(const struct invocation *call)
{
    struct gpujob_reply *reply;
    int status = call_daemon(call, 0, "ops", NULL, &reply);
    if (status)
        return status;
    const struct gpujob_value *ops = reply->result;
    if (call->operand_count == 0) {
        for (size_t i = 0; i < gpujob_value_count(ops); i++)
            printf("%-11s %s\n", value_text(gpujob_value_at(ops, i), "name"),
                   value_text(gpujob_value_at(ops, i), "summary"));
    } else if (op_find(ops, call->operands[0])) {
        op_help(op_find(ops, call->operands[0]));
    } else {
        status = op_refuse_unknown(ops, call->operands[0]);
    }
    gpujob_reply_free(reply);
    return status;
}

const struct command command_ops = {
    .name = "ops",
    .usage = "[OP]",
    .summary = "List the daemon's ops, or describe one",
    .examples = "gpuctl ops\n"
                "gpuctl ops blur\n",
    .max_operands = 1,
    .run = run_ops,
};
