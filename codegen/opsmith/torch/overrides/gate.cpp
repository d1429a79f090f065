// Stands in for PyTorch's kernels in its dispatcher. A small call goes straight on to PyTorch's
// own, since a visit to Python would cost more than it could save. A large one is offered to the op
// of the same name in `opsmith_offers`, which returns its results, or none to decline.
#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

// Declared here, so that it builds with no Python headers.
extern "C" {
int Py_IsInitialized();
int PyGILState_Check();
void *PyGILState_GetThisThreadState();
}

namespace {

std::atomic<int> under_way;
std::atomic<bool> is_exiting;
pthread_t exiting_thread;
// A forked child has none of the other threads.
const int watches_forks = pthread_atfork(nullptr, nullptr, [] { under_way = 0; });

struct Visit {
    Visit() { ++under_way; }
    ~Visit() { --under_way; }
    bool is_allowed() const { return !is_exiting && Py_IsInitialized(); }
};

// A daemon thread would be killed on its way back into Python, and that aborts the process.
void stay_if_doomed()
{
    if (is_exiting && !pthread_equal(pthread_self(), exiting_thread)
            && PyGILState_GetThisThreadState() && !PyGILState_Check()) {
        for (;;) {
            pause();
        }
    }
}

// As `Gate` in gates.py.
struct Rule {
    const char *name, *overload;
    int64_t on_cuda, least, counted, sliced, dim, mode_at, mode, extents_at;
};

struct Route {
    Rule rule;
    c10::OperatorHandle offer;
    c10::SafeKernelFunction ours, theirs;
};

bool pays(const Rule &rule, c10::ArrayRef<c10::IValue> arguments)
{
    if (rule.on_cuda) {
        return at::globalContext().deterministicAlgorithms();
    }
    if (rule.mode_at >= 0 && arguments[rule.mode_at].toInt() != rule.mode) {
        return false;
    }
    c10::IValue counted = arguments[rule.counted];
    int64_t dim = rule.dim < 0 ? 0 : arguments[rule.dim].toInt();
    if (counted.isList()) {
        dim = (int64_t)counted.toListRef().size() - 1;
        counted = dim < 0 ? c10::IValue() : counted.toListRef().back();
    }
    if (!counted.isTensor()) {
        return false;
    }
    double elements = counted.toTensor().numel();
    if (rule.extents_at >= 0 && counted.toTensor().dim() > 2 && arguments[rule.extents_at].isIntList()) {
        double resized = counted.toTensor().size(0) * counted.toTensor().size(1);
        for (const int64_t extent : arguments[rule.extents_at].toIntList()) {
            resized *= extent;
        }
        elements = std::max(elements, resized);
    }
    if (rule.sliced >= 0) {
        const at::Tensor &table = arguments[rule.sliced].toTensor();
        if (table.numel() == 0 || dim < -table.dim() || dim >= table.dim()) {
            return false;
        }
        elements *= table.numel() / table.size(dim);
    }
    return elements >= rule.least;
}

// Any other key, as for names or a negative bit, means that the memory does not tell all.
bool is_readable(const c10::IValue &argument)
{
    using Key = c10::DispatchKey;
    constexpr c10::DispatchKeySet plain({Key::CPU, Key::CUDA, Key::ADInplaceOrView,
            Key::AutogradCPU, Key::AutogradCUDA, Key::AutocastCPU, Key::AutocastCUDA});
    if (argument.isList()) {
        return std::all_of(argument.toListRef().begin(), argument.toListRef().end(), is_readable);
    }
    const bool is_given = argument.isTensor() && argument.toTensor().defined();
    return !is_given || !(argument.toTensor().key_set().raw_repr() & ~plain.raw_repr());
}

std::vector<at::Tensor> offer(const Route &route, c10::DispatchKeySet keys, c10::Stack arguments)
{
    const Visit visit;
    if (!visit.is_allowed() || !std::all_of(arguments.begin(), arguments.end(), is_readable)) {
        return {};
    }
    route.ours.callBoxed(route.offer, keys, &arguments);
    return arguments.back().toTensorVector();
}

struct Gate : c10::OperatorKernel {
    explicit Gate(Route route) : shared_route(std::make_shared<Route>(std::move(route))) {}

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys, c10::Stack *stack)
    {
        const auto route = shared_route;  // another thread may close the gate meanwhile
        const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
        const auto results = pays(route->rule, arguments)
                ? offer(*route, keys, arguments.vec()) : std::vector<at::Tensor>();
        stay_if_doomed();
        if (results.empty()) {
            return route->theirs.callBoxed(op, keys, stack);
        }
        torch::jit::drop(*stack, arguments.size());
        stack->insert(stack->end(), results.begin(), results.end());
    }

    std::shared_ptr<const Route> shared_route;
};

// PyTorch warns when a kernel is overridden.
struct Silence : c10::WarningHandler {
    void process(const c10::Warning &) override {}
};

using Registrations = std::vector<c10::RegistrationHandleRAII>;

}  // namespace

extern "C" Registrations *open_gates(const Rule *rules, int count)
{
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard silenced(&silence);
    auto &dispatcher = c10::Dispatcher::singleton();
    auto *registrations = new Registrations;
    for (const Rule &rule : c10::ArrayRef(rules, count)) {
        const auto find = [&](const std::string &space) {
            return dispatcher.findSchemaOrThrow((space + rule.name).c_str(), rule.overload);
        };
        const auto op = find("aten::"), offer = find("opsmith_offers::");
        const auto key = rule.on_cuda ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
        auto gate = std::make_unique<Gate>(Route{rule, offer,
                offer.getComputedKernelForDispatchKey(key), op.getComputedKernelForDispatchKey(key)});
        registrations->push_back(dispatcher.registerImpl(op.operator_name(), key,
                c10::KernelFunction::makeFromBoxedFunctor(std::move(gate)), std::nullopt, nullptr,
                "opsmith.torch.enabled"));
    }
    return registrations;
}

extern "C" void close_gates(Registrations *registrations)
{
    delete registrations;
}

// The gates stay in place, since taking them out would race with the threads that pass them.
extern "C" void end_offers()
{
    exiting_thread = pthread_self();
    is_exiting = true;
}

extern "C" int offers_under_way()
{
    return under_way;
}
