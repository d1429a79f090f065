// Timing both sides in turns, as graphs of many nodes.
#pragma once

#include "graph.h"

struct Times { double ggml, opsmith; };  // medians, in microseconds for one node

Times time_both(Graph &theirs, Graph &ours, double seconds);
