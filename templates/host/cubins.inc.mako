/* ${name}.cu, compiled by `opsmith build --embed-cubins`. */
#define SOURCE_DIGEST ${digest}
% for architecture, image in images.items():

/* A union, so that the driver can read the ELF header in place. */
static const union {
    unsigned char bytes[${len(image)}];
    uint64_t alignment;
} sm_${architecture} = {{
% for start in range(0, len(image), 32):
${",".join(map(str, image[start : start + 32]))},
% endfor
}};
% endfor

static const ${prefix}_cubin cubin_table[] = {
% for architecture in images:
    {${architecture}, sm_${architecture}.bytes},
% endfor
    {0, NULL},
};
