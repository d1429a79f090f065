// A stack that can be left and resumed.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

// swapcontext makes a system call each time, which would dominate a kernel with barriers.
#if defined(__x86_64__) && defined(__ELF__)
#define EMULATOR_OWN_SWITCH
extern "C" void emulator_switch(void **from, void *to);
asm(".text\n.hidden emulator_switch\n.globl emulator_switch\n.type emulator_switch, @function\n"
    "emulator_switch:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
#else
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
public:
    Fiber() = default;  // the host thread's own stack

    explicit Fiber(void (*body)()) : body_(body), size_(256 << 10)
    {
        stack_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (stack_ == MAP_FAILED) {
            throw std::bad_alloc();
        }
        // Staggered, or the tops of all stacks would compete for one cache set.
        static size_t made;
        const size_t used = size_ - made++ % 64 * 320;
#ifdef EMULATOR_OWN_SWITCH
        void **top = reinterpret_cast<void **>(static_cast<char *>(stack_) + used);
        top[-2] = reinterpret_cast<void *>(start);
        saved_ = top - 8;
#else
        getcontext(&saved_);
        saved_.uc_stack.ss_sp = stack_;
        saved_.uc_stack.ss_size = used;
        makecontext(&saved_, start, 0);
#endif
    }

    ~Fiber()
    {
        if (body_) {
            munmap(stack_, size_);
        }
    }

    bool holds(const void *address) const
    {
        return address >= stack_ && address < static_cast<char *>(stack_) + size_;
    }

    void switch_to(Fiber &other)
    {
        left_ = this;
        entered_ = &other;
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_start_switch_fiber(&fake_stack_, other.stack_, other.size_);
#endif
#ifdef EMULATOR_OWN_SWITCH
        emulator_switch(&saved_, other.saved_);
#else
        swapcontext(&saved_, &other.saved_);
#endif
        arrive();
    }

private:
    static void start()
    {
        entered_->arrive();
        entered_->body_();
    }

    void arrive()
    {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_finish_switch_fiber(fake_stack_, const_cast<const void **>(&left_->stack_), &left_->size_);
#endif
    }

    static inline Fiber *left_, *entered_;
    void (*body_)() = nullptr;
    void *stack_ = nullptr, *fake_stack_ = nullptr;
    size_t size_ = 0;
#ifdef EMULATOR_OWN_SWITCH
    void *saved_ = nullptr;
#else
    ucontext_t saved_;
#endif
};

}  // namespace emulator
