<%! from opsmith.emit.describe import LICENCE, banner %>\
/* Every kernel of this tree, by name.
 *
 * ${banner("host/table.c.mako")}
 * ${LICENCE}
 */
#include <string.h>

% for name in names:
#include "${name}.h"
% endfor

const ${prefix}_${api}_op *const ${prefix}_${api}_ops[] = {
% for name in names:
    &${name}_${api},
% endfor
    NULL,
};

const ${prefix}_${api}_op *${prefix}_${api}_find(const char *name)
{
    const ${prefix}_${api}_op *const *op = ${prefix}_${api}_ops;
    while (*op && (!name || strcmp((*op)->name, name) != 0)) {
        ++op;
    }
    return *op;
}
