"""A trace gives away no secret from the command line or the environment."""

import shlex

import pytest

from offtrace.replay.backends.omp.threads import REPLAYED_VARIABLES
from offtrace.tracer import Trace, record
from offtrace.tracer.trace.privacy import DEVICE_VARIABLES, masked_command


@pytest.mark.parametrize(
    "line",
    [
        "p --token=SECRET -n 3",
        "p --hf-token SECRET --api_key SECRET -password SECRET --secret --verbose",
        "p --apiKey=SECRET db.pass=SECRET '--password=SECRET SECRET'",
        "env PGPASSWORD=SECRET AWS_SECRET_ACCESS_KEY=SECRET ./p",
        "sh -c 'cd x; API_KEY=SECRET ./p --token SECRET --size 4 && ./q'",
        "p postgres://me:SECRET@db/runs 'https://store/x?sig=SECRET&part=2'",
        "p -H 'Authorization: SECRET' -H 'X-Api-Key: SECRET'",
    ],
)
def test_the_values_of_secret_names_are_masked(line):
    expected = shlex.split(line.replace("SECRET SECRET", "SECRET").replace("SECRET_", "\0"))
    expected = [word.replace("SECRET", "***").replace("\0", "SECRET_") for word in expected]
    assert masked_command(shlex.split(line)) == expected
    assert masked_command(expected) == expected


@pytest.mark.parametrize(
    "word",
    [
        "ghp_" + "hush" * 9,
        "--from=hf_" + "hush" * 8,
        "sk-" + "hush-" * 8,
        "eyJhbGciOiJI.hush.hush",
        "hush0123456789" * 3,
        "Authorization: Bearer hush",
        '{"user": "me", "password": "hush hush"}',
    ],
)
def test_secrets_are_known_by_their_shape(word):
    assert "hush" not in masked_command(["p", word])[1]


def test_ordinary_arguments_are_kept():
    command = shlex.split(
        "./keygen --max-tokens 100 --tokenizer=bpe --key-size 128 --passes 3 --bypass on "
        "--token-file /run/t --monkey=1 https://host:8080/a@b -DN=4 key 12 "
        f"/data/{'0a' * 20}/in.bin results_of_the_2024_run_with_64_ranks_and_Fp32"
    )
    assert masked_command(command) == command


def test_a_recording_stores_no_secret(tmp_path):
    secrets = dict.fromkeys(["GPU_CLOUD_API_KEY", "OMP_LICENSE", "POCL_REMOTE_TOKEN"], "hush")
    script = 'test "$1 $GPU_CLOUD_API_KEY" = "--token=$OMP_LICENSE $OMP_LICENSE"'
    environment = secrets | {"OMP_NUM_THREADS": "3"}
    command = ["/bin/sh", "-c", script, "sh", "--token=hush"]
    assert record(command, tmp_path / "t", env=environment).exit_status == 0
    with Trace(tmp_path / "t") as trace:
        assert trace.meta["environment"] == {"OMP_NUM_THREADS": "3"}
        assert "hush" not in repr([trace.meta, trace.index.facts])


def test_each_variable_that_a_replay_sets_is_recorded():
    assert set(REPLAYED_VARIABLES) <= DEVICE_VARIABLES
