#include "segments/gpu.mako"
#include "softmax/gpu_statistics.mako"
