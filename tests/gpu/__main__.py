"""Builds the test programs, runs each through every step on a GPU, and prints a tally."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from fnmatch import fnmatch
from functools import partial
from itertools import chain
from pathlib import Path

from gpu.cuda_tools import CHECKS
from gpu.programs import all_programs
from gpu.steps import REQUIRED, STEPS, FailedError, NotApplicableError, Trial
from support.commands import offtrace_json


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make test-gpu ARGS=", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="such as 'openmp/*', 'tools/*' or cuda/graphs")
    add("--build", type=Path, metavar="DIR", help="only build, into DIR; needs no GPU")
    add("--programs", type=Path, metavar="DIR", help="run what --build made, on any machine")
    add("--omp-cc", default="clang -fopenmp --offload-arch=native", help="default: %(default)s")
    add("--nvcc", default="nvcc -arch=native", help="default: %(default)s")
    add("--device-type", default="GPU", help="of the OpenCL device; default: %(default)s")
    add("--steps", type=lambda text: text.split(","), default=STEPS, help=",".join(STEPS))
    add("--jobs", type=int, default=os.cpu_count())
    return parser.parse_args()


def opencl_platform(device_type):
    """As the test programs count platforms."""
    devices = [each for each in offtrace_json("devices")["devices"] if each["api"] == "opencl"]
    platforms = list(dict.fromkeys(device["platform"] for device in devices))
    for device in devices:
        if device["type"] == device_type:
            print(f"OpenCL runs on {device['name']}")
            return platforms.index(device["platform"])
    sys.exit(f"no OpenCL {device_type} was found; see `offtrace devices`, or run only 'openmp/*'")


def build(programs, folder, arguments):
    def build_one(program):
        if complaint := program.build(folder, arguments.omp_cc, arguments.nvcc):
            print(f"{program.name} does not build:\n{complaint[-600:]}")

    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(build_one, programs))


def outcomes_of(program, command, folder, env, steps):
    """Gives `passed`, `failed` or `skipped` for each step that was reached."""
    if not command:
        print(f"skipped {program.name}: not built")
        return {"untraced": "skipped"}
    folder.mkdir(parents=True)
    trial, outcomes = Trial(command, folder, env | program.environment), {}
    for step in steps:
        try:
            getattr(trial, step)()
            outcomes[step] = "passed"
        except FailedError as error:
            outcomes[step] = "failed"
            print(f"FAILED {program.name}, {step}: {str(error)[:1500]}")
        except NotApplicableError as reason:
            outcomes[step] = "skipped"
            if step in REQUIRED:
                print(f"skipped {program.name}: {str(reason)[:400]}")
        if step in REQUIRED and outcomes[step] != "passed":
            break
    return outcomes


def outcome_of_check(name, scratch, nvcc):
    folder, start = scratch / "tools" / name, time.monotonic()
    folder.mkdir(parents=True)
    try:
        outcome, said = "passed", CHECKS[name](folder, nvcc)
    except Exception:
        outcome, said = "failed", traceback.format_exc(-2)
    print(f"{outcome} tools/{name} in {time.monotonic() - start:.0f} s: {said[:4000]}", flush=True)
    return outcome


def run_jobs(jobs, at_once):
    """Gives the tally of their outcomes, and the names of those that an interruption cut off."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as from a job's time limit
    pool = ThreadPoolExecutor(at_once)
    futures = {name: pool.submit(job) for name, job in jobs.items()}
    with contextlib.suppress(KeyboardInterrupt):
        wait(futures.values())
    results = {name: future.result() for name, future in futures.items() if future.done()}
    pool.shutdown(wait=False, cancel_futures=True)
    return Counter(chain(*results.values())), [name for name in jobs if name not in results]


def print_tally(tally, apis, steps):
    print(f"\n{'':18}{'passed':>8}{'failed':>8}{'skipped':>8}")
    for api in apis:
        for step in steps:
            counts = (tally[api, step, outcome] for outcome in ("passed", "failed", "skipped"))
            print(f"{api:8}{step:10}" + "".join(f"{count:8}" for count in counts))


def main():
    arguments = parse_arguments()
    programs = [p for p in all_programs() if any(fnmatch(p.name, n) for n in arguments.names)]
    if arguments.build:
        return build(programs, arguments.build.resolve(), arguments)
    checks = [name for name in CHECKS if any(fnmatch(f"tools/{name}", n) for n in arguments.names)]
    apis = sorted({program.api for program in programs})
    steps = [step for step in STEPS if step in (*REQUIRED, *arguments.steps)]
    env = {}
    if "opencl" in apis:
        env["SAMPLE_PLATFORM"] = str(opencl_platform(arguments.device_type))
    scratch = Path(tempfile.mkdtemp(prefix="offtrace-test-gpu-"))
    built = (arguments.programs or scratch / "built").resolve()
    if not arguments.programs:
        build(programs, built, arguments)

    def try_one(program):
        found = outcomes_of(program, program.command(built), scratch / program.name, env, steps)
        return [(program.api, step, outcome) for step, outcome in found.items()]

    def check_one(name):
        return [("tools", "cuda", outcome_of_check(name, scratch, arguments.nvcc))]

    jobs = {f"tools/{name}": partial(check_one, name) for name in checks}
    jobs |= {program.name: partial(try_one, program) for program in programs}
    tally, unfinished = run_jobs(jobs, arguments.jobs)
    print_tally(tally, apis, steps)
    if checks:
        print(f"{tally['tools', 'cuda', 'passed']} of {len(checks)} checks of the tools passed")
    print(f"The traces are in {scratch}", flush=True)
    if unfinished:
        return f"interrupted; these did not finish: {' '.join(unfinished)}"
    if not (apis or checks) or not all(tally[api, "untraced", "passed"] for api in apis):
        return "no program of an API could run here, so nothing is known about it"
    return int(any(outcome == "failed" for _, _, outcome in tally))


sys.exit(main())
