#include "segments/gpu_join.mako"
#include "softmax/gpu_statistics.mako"
