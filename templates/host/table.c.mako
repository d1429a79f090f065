<%!
    from opsmith.emit.describe import LICENCE, banner
    from opsmith.emit.host_c import c_string
%>\
<% names = [kernel["name"] for kernel in kernels] %>\
/* Every kernel of this tree, by its name and by the nodes that it serves.
 *
 * ${banner("host/table.c.mako")}
 * ${LICENCE}
 */
% for name in names:
#include "${name}.h"
% endfor

const ${prefix}_${api}_op *const ${prefix}_${api}_ops[] = {
% for name in names:
    &${name}_${api},
% endfor
    NULL,
};

static const struct node_entry {
    const char *name;
    const ${prefix}_${api}_op *op; /* NULL for an activation that is fused */
} node_table[] = {
% for kernel in kernels:
% for node in kernel["nodes"]:
    {${c_string(node)}, &${kernel["name"]}_${api}},
% endfor
% for node in kernel.get("fused_nodes", ()):
    {${c_string(node)}, NULL},
% endfor
% endfor
    {NULL, NULL},
};

#define API(name) ${prefix}_${api}_##name
#include "${prefix}_lookup.inc"
