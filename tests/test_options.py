"""The options of `ti.init`, and debug mode."""

import pytest
from support import start

import taijax as ti


def test_arguments_beat_the_environment_except_for_the_arch(monkeypatch, capsys):
    for name, value in {"DEFAULT_FP": "64", "DEBUG": "1", "RANDOM_SEED": "7", "ARCH": "x64"}.items():
        monkeypatch.setenv(f"TI_{name}", value)
    ti.init(ti.cuda, backend="ref", debug=False, cpu_max_num_threads=3)
    found = ti.cfg.default_fp, ti.cfg.debug, ti.cfg.random_seed, ti.cfg.arch, ti.cfg.cpu_max_num_threads
    assert (found, capsys.readouterr().err) == ((ti.f64, False, 7, ti.cpu, 3), "")
    monkeypatch.setenv("TI_DEBUG", "yes")
    with pytest.raises(ValueError, match="TI_DEBUG must be one of 0, 1, not 'yes'"):
        ti.init()


@pytest.mark.parametrize(
    ("options", "error"),
    [({"debgu": True}, KeyError), ({"random_seed": 0.5}, ValueError), ({"recursion_limit": 0}, ValueError)],
)
def test_a_bad_option_leaves_the_program_running(options, error):
    start("ref")
    x = ti.field(int, 1)
    with pytest.raises(error, match=next(iter(options))):
        ti.init(**options)
    assert x[0] == 0


def test_the_log_level_silences_notices(capsys):
    ti.init(ti.cuda, backend="ref")
    assert "running on the CPU" in capsys.readouterr().err
    ti.init(ti.cuda, backend="ref", log_level=ti.ERROR)
    assert (capsys.readouterr().err, ti.is_logging_effective(ti.WARN)) == ("", False)


def test_an_assert_keeps_its_side_effects_outside_debug_mode(engine):
    x = ti.field(int, 1)

    @ti.kernel
    def k(n: int):
        assert ti.atomic_add(x[0], 1) == 5
        assert x[n] // (n - 9) == 5

    k(9)
    assert x[0] == 1


def test_debug_mode_catches_a_negative_integer_power(engine):
    start(engine, debug=True)

    @ti.kernel
    def k(n: int) -> int:
        return 2**n

    assert k(3) == 8
    with pytest.raises(ti.UndefinedBehaviour, match="negative power"):
        k(-1)
