"""The tools on real CUDA programs with planted faults. Each check gets an empty folder."""

import json
import re
import shlex
import sys
import threading
from functools import partial

from gpu.programs import CUDA_PROGRAMS
from support.commands import offtrace, record, run
from support.openmp import SAMPLES

LOCKS = {}
WITHOUT_POOLS = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
FAULTS = CUDA_PROGRAMS / "faults"
# The rule that each mode of kernels.cu breaks.
RULES = {
    "overrun": "out-of-bounds", "race": "kernel-race", "shared_overrun": "out-of-bounds",
    "read_past": "out-of-bounds", "wild": "crash", "unwritten": "uninitialised-read",
    "big_block": "failed-launch", "long_copy": "out-of-bounds",
}  # fmt: skip


def offtrace_json(command, *words, **options):
    """In a process of its own, since checks run in threads."""
    return json.loads(offtrace(command, "--json", *words, **options).stdout)


def place(source, pattern):
    """The file and the line that has the pattern, if one has."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return next(((source.name, n) for n, line in lines if re.search(pattern, line)), None)


def place_of(site):
    return site and (site["file"], site["line"])


def compiled(nvcc, source, output, *flags):
    done = run(*shlex.split(nvcc), *flags, source, "-o", output)
    assert not done.returncode, done.stderr
    return output


def recorded_script(folder, script, *words, **options):
    return record(folder / "run.offtrace", sys.executable, script, *words, **options)


def shared(path, make):
    """Calls `make(path)` for the first check that needs it."""
    with LOCKS.setdefault(path, threading.Lock()):
        return path if path.exists() else make(path)


def training(folder):
    command = sys.executable, SAMPLES / "train.py"
    return shared(folder.with_name("train.offtrace"), lambda path: record(path, *command))


def reproduces(trace, folder):
    offtrace("repro", trace, "-o", folder / "repro")
    done = run("make", "-s", "-C", folder / "repro", "run")
    assert "PASS" in done.stdout, done
    return done.stdout


def sanitized(trace, *flags):
    report = offtrace_json("sanitize", trace, *flags, expect=None)
    return report, [each for each in report["findings"] if each["severity"] == "error"]


def first_nan(trace):
    report = offtrace_json("replay", "--find-nan", trace, expect=None)
    assert report.get("first_nan"), report
    return report["first_nan"]


def nan_in_a_layer(folder, _nvcc):
    trace, line = recorded_script(folder, SAMPLES / "train.py", "nan"), r"\.sqrt\("
    first = first_nan(trace)
    assert "sqrt" in first["kernel"], first
    assert place_of(first["site"]) == place(SAMPLES / "train.py", line), first
    return first["message"]


def nan_in_16_bits(dtype, folder, _nvcc):
    first = first_nan(recorded_script(folder, FAULTS / "half_nan.py", dtype))
    assert place_of(first["site"]) == place(FAULTS / "half_nan.py", "# fault"), first
    return first["message"]


def no_nan_in_training(folder, _nvcc):
    report = offtrace_json("replay", "--find-nan", training(folder), expect=None)
    assert report["status"] == "match", report
    return str(report["notes"])


def no_error_in_training(folder, _nvcc):
    report, errors = sanitized(training(folder))
    assert not errors, errors
    return json.dumps([report["findings"], report["unchecked"]])


def no_error_without_pools(folder, _nvcc):
    """Of the first step, with guard zones around each tensor."""
    trace = recorded_script(folder, SAMPLES / "train.py", env=WITHOUT_POOLS)
    report, errors = sanitized(trace, "--launches=0:170", "--no-compute-sanitizer")
    assert not errors, [each["message"] for each in errors]
    return json.dumps([[each["message"] for each in report["findings"]], report["unchecked"]])


def triton_overrun(folder, _nvcc):
    script = FAULTS / "triton_overrun.py"
    report, errors = sanitized(recorded_script(folder, script, env=WITHOUT_POOLS))
    places = [(place_of(each["site"]), place_of(each["kernel_site"])) for each in errors]
    assert places == [(place(script, "# fault"), place(script, "# inside"))], report
    assert "wrote 112 bytes past the end of argument 1" in errors[0]["message"], errors
    return errors[0]["message"]


def nan_in_a_gradient(folder, _nvcc):
    first = first_nan(recorded_script(folder, FAULTS / "backward_nan.py"))
    assert first["site"]["function"] == "SqrtBackward0", first
    return first["message"]


def training_as_c(folder, _nvcc):
    return reproduces(training(folder), folder)


def triton_access(folder, _nvcc):
    script = FAULTS / "triton_access.py"
    trace = recorded_script(folder, script, expect=None)
    (fault,) = offtrace_json("replay", trace, expect=1)["mismatches"]
    assert place_of(fault["site"]) == place(script, "# fault"), fault
    report, errors = sanitized(trace)
    places = [(place_of(each["site"]), place_of(each["kernel_site"])) for each in errors]
    assert places == [(place(script, "# fault"), place(script, "# inside"))], report
    return errors[0]["message"]


def cublas_capsule(folder, _nvcc):
    trace, capsule = training(folder), folder / "gemm.offtrace"
    launches = map(json.loads, offtrace("dump", "--json", trace, "--launch=0:").stdout.splitlines())
    gemm = next(c for c in launches if any("libcublas" in f["module"] for f in c["stack"]))
    said = offtrace("extract", trace, "--launch", gemm["launch"], "-o", capsule).stderr
    assert capsule.stat().st_size < 10e6, said
    (timing,) = offtrace_json("replay", capsule, "--repeat", 5)["timings"]
    offtrace("unpack", capsule, "-o", folder / "unpacked")
    return f"{said}{timing}\n{reproduces(capsule, folder)}"


def planted(mode, folder, nvcc):
    source = FAULTS / "kernels.cu"
    program = shared(
        folder.with_name("kernels"), lambda to: compiled(nvcc, source, to, "-g", "-lineinfo")
    )
    report, errors = sanitized(record(folder / "run.offtrace", program, mode))
    if mode == "none":
        assert not report["findings"], report
        return json.dumps(report["unchecked"])
    assert [each["rule"] for each in errors] == [RULES[mode]], report
    assert errors[0]["site"]["file"] == source.name, errors
    assert place_of(errors[0]["kernel_site"]) == place(source, rf"; // .*\b{mode}\b"), errors
    return errors[0]["message"]


def edited_kernel(folder, nvcc):
    source, capsule = SAMPLES / "diffuse.cu", folder / "capsule.offtrace"
    trace = record(folder / "run.offtrace", compiled(nvcc, source, folder / "diffuse", "-g"))
    offtrace("extract", trace, "--kernel", "diffuse", "--launch", 5, "-o", capsule)
    wrong = folder / "wrong.cu"
    wrong.write_text(source.read_text().replace("- 2 * now[i]", "- 3 * now[i]"))
    ptx = compiled(nvcc, source, folder / "right.ptx", "-ptx")
    cubin = compiled(nvcc, wrong, folder / "wrong.cubin", "-cubin")
    for code, status in ((source, 0), (ptx, 0), (cubin, 1)):
        offtrace("replay", capsule, "--source", code, "--repeat", 3, expect=status)
    tuning = offtrace_json("tune", capsule, "--budget", 3)
    assert (tuning["tried"], tuning["rejected"]) == (5, 0), tuning
    return json.dumps(tuning)


def two_runs(folder, nvcc):
    source, wrong = SAMPLES / "diffuse.cu", folder / "diffuse.cu"
    wrong.write_text(source.read_text().replace("0.25f", "step == 7 ? 0.125f : 0.25f"))
    good, bad = (compiled(nvcc, s, folder / name) for s, name in ((source, "a"), (wrong, "b")))
    a, same, b = (record(folder / f"{n}.offtrace", p) for n, p in enumerate((good, good, bad)))
    offtrace("diff", a, same)
    first = offtrace_json("diff", a, b, expect=1)["first_difference"]
    assert first["launch"] == 7, first
    return first["message"]


_SLOW = no_error_without_pools, no_error_in_training, no_nan_in_training, training_as_c
_OTHERS = (
    nan_in_a_layer, nan_in_a_gradient, triton_access, triton_overrun, cublas_capsule, edited_kernel,
    two_runs,
)  # fmt: skip
CHECKS = {
    **{each.__name__: each for each in (*_SLOW, *_OTHERS)},
    **{f"sanitize_{mode}": partial(planted, mode) for mode in ("none", *RULES)},
    **{f"nan_in_{dtype}": partial(nan_in_16_bits, dtype) for dtype in ("float16", "bfloat16")},
}
