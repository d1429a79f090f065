#include "trial.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "compare.h"

namespace {

const char *const GGML_DOES_NOT_RUN = "ggml's CPU backend does not run it";

Outcome *outcome;  // shared with the parent. It always says what to report if the child ends now.

void note_detail(const char *detail) {
    std::snprintf(outcome->detail, sizeof outcome->detail, "%s", detail);
}

void note(Verdict verdict, const char *cause, const char *detail = "") {
    outcome->verdict = verdict;
    std::snprintf(outcome->cause, sizeof outcome->cause, "%s", cause);
    note_detail(detail);
}

void end_quietly(const char *message) {
    note_detail(message);
    _exit(EXIT_FAILURE);
}

const char *describe(Agreement agreement) {
    switch (agreement) {
    case Agreement::BUT_FOR_ROUNDED_CODES: return "but for codes that rounding moves by one";
    case Agreement::BUT_FOR_EMPTY_WINDOWS: return "but for windows wholly in padding";
    default: return "in full";
    }
}

void run_both(const Case &given, Settings settings) {
    ggml_cpu_init();
    ggml_threadpool_params wanted = ggml_threadpool_params_default(settings.threads);
    const Threads threads{settings.threads, ggml_threadpool_new(&wanted)};

    note(Verdict::NOT_RUN, GGML_DOES_NOT_RUN);
    Graph theirs(given, Side::GGML, threads);
    if (!theirs.is_supported()) return note_detail("it says so");
    theirs.compute();

    note(Verdict::FAILED, "the run ended early");
    Graph ours(given, Side::OPSMITH, threads);
    ours.compute();
    if (ours.adaptor.saw_bad_index()) throw Difference("it reports an index out of range");
    std::unique_ptr<Graph> magnitudes;
    if (is_sum(theirs.output)) {
        magnitudes = std::make_unique<Graph>(given, Side::MAGNITUDES, threads);
        magnitudes->compute();
    }
    const ggml_tensor *scale = magnitudes ? magnitudes->output : nullptr;
    const Agreement agreement = compare(theirs.output, ours.output, scale);
    if (settings.seconds >= 0) outcome->times = time_both(theirs, ours, settings.seconds);
    note(Verdict::AGREES, describe(agreement), ours.request.op->name);
}

void run_child(const Case &given, Settings settings) {
    ggml_set_abort_callback(end_quietly);
    try {
        run_both(given, settings);
    } catch (const UnknownType &) {
        note(Verdict::NOT_RUN, "a type that this ggml lacks");
    } catch (const Unserved &error) {
        note(Verdict::NOT_RUN, error.what());
    } catch (const BadCase &error) {
        note(Verdict::FAILED, "the case is malformed", error.what());
    } catch (const Difference &error) {
        note(Verdict::FAILED, "the results differ", error.what());
    } catch (const std::exception &error) {
        note(Verdict::FAILED, "an error", error.what());
    }
}

Outcome run_in_child(const Case &given, Settings settings) {
    const int access = PROT_READ | PROT_WRITE;
    void *shared = mmap(nullptr, sizeof(Outcome), access, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::bad_alloc();
    outcome = new (shared) Outcome{Verdict::FAILED, "no process could be started", "", {}};
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        run_child(given, settings);
        _exit(EXIT_SUCCESS);
    }
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
        note_detail(("signal " + std::to_string(WTERMSIG(status))).c_str());
    }
    const Outcome result = *outcome;
    munmap(shared, sizeof(Outcome));
    return result;
}

}  // namespace

Outcome try_case(const Case &given, Settings settings) {
    const Outcome first = run_in_child(given, settings);
    const bool is_refused = std::string(first.cause) == GGML_DOES_NOT_RUN;
    if (!is_refused || given.op != "SET_ROWS" || given.word("type_src") == "f32") return first;

    // An older ggml takes only float32 updates. Given the same values, it can still be the judge.
    Case widened = given;
    widened.parameters["widened"] = "1";
    Outcome second = run_in_child(widened, settings);
    if (second.verdict == Verdict::AGREES) {
        const std::string cause = second.cause + std::string(", when ggml gets float32 updates");
        std::snprintf(second.cause, sizeof second.cause, "%s", cause.c_str());
    }
    return second;
}
