/* SPDX-License-Identifier: MIT */
/* Finding a kernel. Each backend's table includes this after defining API(name) and `node_table`. */
#include "opsmith_onnx.inc"

const API(op) *API(find)(const char *name)
{
    const API(op) *const *op = API(ops);
    while (*op && !is_named((*op)->name, name)) {
        ++op;
    }
    return *op;
}

opsmith_info API(info)(const API(op) *op)
{
    if (!op) {
        return (opsmith_info){NULL, NULL, NULL};
    }
    return (opsmith_info){op->stub->op, op->stub->tensors, op->stub->value_names};
}

static const struct node_entry *entry_of(const char *name)
{
    const struct node_entry *entry = node_table;
    while (entry->name && !is_named(entry->name, name)) {
        ++entry;
    }
    return entry;
}

const API(op) *API(find_node)(const char *name)
{
    return entry_of(name)->op;
}

int API(is_fused)(const char *name)
{
    const struct node_entry *entry = entry_of(name);
    return entry->name && !entry->op;
}

const API(op) *API(find_onnx)(const opsmith_onnx_node *node)
{
    char kind[KIND_BYTES];
    if (!is_whole(node)) {
        return NULL;
    }
    spell_kind(node, kind);
    for (const struct node_entry *entry = node_table; entry->name; ++entry) {
        if (entry->op && is_named(entry->name, kind) && types_suit(entry->op->stub, node)) {
            return entry->op;
        }
    }
    return NULL;
}

int API(node_values)(const API(op) *op, const opsmith_onnx_node *node, int64_t *values)
{
    if (!op || (op->value_count && (!values || !is_whole(node)))) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    int status = OPSMITH_OK;
    for (int n = 0; !status && n < op->value_count; ++n) {
        status = value_for(node, op->stub->value_names[n], &values[n]);
    }
    return status;
}
