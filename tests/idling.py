"""Leaves out a function's launches, which compiles nothing, to see whether `validate` notices."""

import atexit
import json
import os
import sys
from functools import cache, lru_cache, partial

from harness import TARGETS, planned, targets_for
from opsmith.validate import cases, loading
from opsmith.validate.calls import WrongResultError, check_call
from opsmith.validate.choosing import choose_cases
from opsmith.validate.options import Options
from opsmith.worker import Worker, WorkerDiedError

OPTIONS = Options()


@cache
def _worker():
    """A later launch may index with scratch that was never written, and end its process."""
    worker = Worker(environment={"PYTHONPATH": os.pathsep.join(sys.path)})
    atexit.register(worker.close)
    return worker


def unnoticed(spec):
    """The functions, on any target, whose absence gives neither a wrong result nor a crash."""
    spec, found = json.dumps(spec), []
    for where, symbol, launching in _worker().call(_cases_by_function, spec, patience=120):
        try:
            if not _worker().call(_is_noticed, spec, where, symbol, launching, patience=120):
                found.append(symbol)
        except WorkerDiedError as death:
            assert death.last_step == (symbol,), f"{death}, with nothing left out"
    return found


@lru_cache(len(TARGETS))
def _subjects(spec, target):
    return list(loading.subjects(planned(json.loads(spec)), target, OPTIONS))


def _cases_by_function(spec, announce):
    targets = targets_for(json.loads(spec))
    subjects = {(x, n): each for x in targets for n, each in enumerate(_subjects(spec, x))}
    chosen = choose_cases(planned(json.loads(spec)), list(subjects.values()), OPTIONS)
    found = []
    for where, subject in subjects.items():
        goals = [(case, {*subject.goals_of(case)}) for case in chosen if subject.takes(case)]
        for symbol in subject.coverage.functions:
            launching = [case for case, own in goals if (symbol, None, True) in own]
            found.append((where, symbol, launching))
    return found


def _is_noticed(spec, where, symbol, launching, announce):
    subject = _subjects(spec, where[0])[where[1]]
    item, kernel = subject.stubs.item, subject.kernel

    def without_it(plan, call):
        plan(call)
        call.launches[:] = [x for x in call.launches if x.function.symbol != symbol]

    for case in launching:
        announce()
        inputs = cases.make_inputs(item, case)
        reference = item.family.oracle.reference(item.keys, inputs, case.sizes)
        subject.steer(case)
        check_call(item, kernel, case, inputs, reference)  # it is right with the function
        announce(symbol)
        kernel._plan = partial(without_it, kernel._plan)
        try:
            check_call(item, kernel, case, inputs, reference)
        except WrongResultError:
            return True
    return False
