/* Prints a stub's plan for a call, with no device. */
#include "opsmith_checks.h"
#include "opsmith_cl.h"

const char *probe(const opsmith_cl_op *op, const opsmith_options *options, int in_place,
        const opsmith_cl_tensor *inputs, const int64_t *values)
{
    static opsmith_call call;
    static char text[1 << 16];
    memset(&call, 0, sizeof call);
    opsmith_init_call(&call, op->stub, options, 1);
    call.on_cpu = options->schedule == OPSMITH_SCHEDULE_CPU;
    call.in_place = in_place;
    for (int slot = 0; slot < op->input_count; ++slot) {
        call.shapes[slot] = inputs[slot].shape;
        call.strides[slot] = inputs[slot].strides;
    }
    const int status = opsmith_plan_call(&call, values);
    char *end = text + sprintf(text, "%d", status);
    if (status) {
        return text;
    }
    end += sprintf(end, " %s %" PRId64, call.variant, call.scratch_bytes);
    for (int n = 0; n < op->output_count; ++n) {
        const opsmith_text shape = opsmith_shape_text(call.shapes[op->input_count + n]);
        end += sprintf(end, " %s", shape.text);
    }
    for (const opsmith_launch *launch = call.launches; launch < call.launches + call.launch_count; ++launch) {
        const opsmith_function *function = &op->stub->functions[launch->function];
        end += sprintf(end, "\n%s %" PRId64 " %d", function->symbol, launch->groups, function->group_size);
        for (int n = 0; n < launch->buffer_count; ++n) {
            const int slot = launch->buffers[n], array = slot - OPSMITH_FIRST_SCRATCH;
            if (array >= 0) {
                end += sprintf(end, " -2+%" PRId64, call.scratch_offsets[array]);
            } else {
                end += sprintf(end, " %d+0", slot == OPSMITH_BAD_INDEX ? -1 : slot);
            }
        }
        for (int n = 0; n < launch->size_count; ++n) {
            end += sprintf(end, " %" PRId64, launch->sizes[n]);
        }
    }
    return text;
}
