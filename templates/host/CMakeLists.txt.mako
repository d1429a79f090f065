<%! from opsmith.emit.describe import LICENCE, banner %>\
# ${banner("host/CMakeLists.txt.mako")}
# ${LICENCE}
#
# After add_subdirectory, link ${" or ".join(f"{prefix}::{backend}" for backend in backends)} and include "${backends[0]}/NAME.h".
# A backend is built if its SDK is found, unless its option is OFF.
cmake_minimum_required(VERSION 3.18)
project(${prefix} LANGUAGES C)
% for dialect in dialects:

${self.get_namespace("/" + dialect.template).cmake(prefix.upper())}\
% endfor
