// The stand-in's streams, events and graphs.
#include <chrono>
#include <cstdio>
#include <list>
#include <utility>

#include "libcuda.h"

struct CUevent_st {
    CUstream stream;
    size_t position;  // in the stream's work
    CUgraph capture;
    int polls;
    std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct CUgraphExec_st {
    std::vector<Work> work;
};

namespace standin {

static std::list<CUstream_st> streams(1);  // never removed, since events refer to them
static thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUstream resolved(CUstream stream)
{
    const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    if (!is_default && stream->is_destroyed) {  // a real driver would read freed memory
        std::fputs("the stand-in was given a stream that has been destroyed\n", stderr);
        std::abort();
    }
    return is_default ? &streams.front() : stream;
}

static void run_up_to(CUstream stream, size_t position)
{
    while (stream->done < position) {
        const Work work = std::move(stream->work[stream->done++]);
        work();
    }
}

static bool invalidate_captures()
{
    bool found = false;
    for (CUstream_st &stream : streams) {
        if (stream.capture) {
            found = stream.capture->invalid = true;
        }
    }
    return found;
}

void enqueue(CUstream stream, Work work)
{
    stream = resolved(stream);
    if (stream->capture || stream->defers) {
        (stream->capture ? stream->capture->work : stream->work).push_back(std::move(work));
    } else {
        work();
    }
}

bool is_capturing(CUstream stream) { return resolved(stream)->capture; }

bool spoils_a_capture() { return capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && invalidate_captures(); }

CUresult wait_for_all()
{
    ++host_waits;
    for (CUstream_st &stream : streams) {
        run_up_to(&stream, stream.work.size());
    }
    return stack.empty() ? CUDA_SUCCESS : stack.back()->fault;
}

}  // namespace standin

extern "C" {

CUresult cuCtxSynchronize()
{
    ENTER_CONTEXT();
    REQUIRE(!invalidate_captures(), STREAM_CAPTURE_UNSUPPORTED);
    return wait_for_all();
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_CONTEXT();
    *stream = &streams.emplace_back();
    (*stream)->defers = flags & CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER();
    REQUIRE(resolved(stream) == stream, INVALID_HANDLE);
    stream->is_destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER_CONTEXT();
    stream = resolved(stream);
    REQUIRE(!stream->capture || !invalidate_captures(), STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!spoils_a_capture(), STREAM_CAPTURE_UNSUPPORTED);
    ++host_waits;
    run_up_to(stream, stream->work.size());
    return stack.back()->fault;
}

CUresult cuEventCreate(CUevent *event, unsigned)
{
    ENTER_CONTEXT();
    *event = new CUevent_st{resolved(nullptr), 0, nullptr, 0, {}};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER();
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER_CONTEXT();
    stream = resolved(stream);
    const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
    enqueue(stream, [time] { *time = std::chrono::steady_clock::now(); });
    *event = {stream, stream->work.size(), stream->capture, 0, time};
    return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext, CUevent event)
{
    ENTER_CONTEXT();
    REQUIRE(!invalidate_captures(), STREAM_CAPTURE_UNSUPPORTED);
    static CUstream_st after_all;
    for (CUstream_st &stream : streams) {
        if (stream.done < stream.work.size()) {
            after_all.work.push_back([other = &stream, position = stream.work.size()] { run_up_to(other, position); });
        }
    }
    *event = {&after_all, after_all.work.size(), nullptr, 0, {}};
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER_OUTSIDE_CAPTURE();
    if (++event->polls > 1000) {  // or a program that spins on it would never end
        run_up_to(event->stream, event->position);
    }
    return event->stream->done < event->position ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER_OUTSIDE_CAPTURE();
    ++host_waits;
    run_up_to(event->stream, event->position);
    return stack.back()->fault;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    ENTER_CONTEXT();
    REQUIRE(start->time && end->time, INVALID_HANDLE);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned)
{
    ENTER_CONTEXT();
    REQUIRE(resolved(stream)->capture == event->capture || !invalidate_captures(), STREAM_CAPTURE_ISOLATION);
    enqueue(stream, [other = event->stream, position = event->position] { run_up_to(other, position); });
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER();
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}

// Every capture is taken to be in the global mode, which is the strictest.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode)
{
    ENTER_CONTEXT();
    REQUIRE(resolved(stream) == stream && !stream->capture, STREAM_CAPTURE_UNSUPPORTED);
    stream->capture = new CUgraph_st();
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER_CONTEXT();
    const CUgraph capture = resolved(stream)->capture;
    *status = !capture ? CU_STREAM_CAPTURE_STATUS_NONE
        : capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER_CONTEXT();
    std::unique_ptr<CUgraph_st> captured(std::exchange(resolved(stream)->capture, nullptr));
    REQUIRE(captured, ILLEGAL_STATE);
    REQUIRE(!captured->invalid, STREAM_CAPTURE_INVALIDATED);
    *graph = captured.release();
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long)
{
    *executable = new CUgraphExec_st{graph->work};
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    ENTER_CONTEXT();
    for (const Work &work : executable->work) {
        enqueue(stream, work);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    delete executable;
    return CUDA_SUCCESS;
}

}  // extern "C"
