/* Opens what reads an ONNX node to a test, with no kernels. */
#include "opsmith_onnx.inc"

int kind_of(const opsmith_onnx_node *node, char *kind)
{
    spell_kind(node, kind);
    return is_whole(node);
}

int suits(const opsmith_onnx_node *node, const char *dtype, int size, const char *index_dtype)
{
    const opsmith_tensor_info tensors[] = {{"", size, dtype, -1}, {"", 0, index_dtype, -1}};
    const opsmith_stub stub = {.tensors = tensors, .checks_indices = *index_dtype};
    return types_suit(&stub, node);
}

int value_of(const opsmith_onnx_node *node, const char *name, int64_t *value)
{
    return value_for(node, name, value);
}
