<%!
    from opsmith.emit.describe import LICENCE, banner
    from opsmith.emit.embedded import string_lines
%>\
/* ${file_name}, a line at a time: C99 limits the length of one string.
 *
 * ${banner("host/source.inc.mako")}
 * ${LICENCE}
 */
static const char *const source_lines[] = {
% for line in string_lines(text):
${line},
% endfor
NULL,
};
