<%! from opsmith.emit.describe import LICENCE, banner %>\
"""${about}.

${banner("host/package.py.mako")}
${LICENCE}
"""
