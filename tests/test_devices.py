"""Which devices `ti.init` chooses."""

import jax
import pytest

import taijax as ti
from taijax.jax_backend import hardware
from taijax.runtime import program


@pytest.fixture
def machine(monkeypatch):
    """Gives JAX an accelerator, which is the CPU under another name."""

    def install(*names):
        found = jax.devices("cpu")

        def devices(platform):
            if platform not in names:
                raise RuntimeError(f"Unknown backend {platform}")
            return found

        monkeypatch.setattr(hardware.jax, "devices", devices)

    return install


@pytest.mark.parametrize(
    ("names", "asked", "found"),
    [
        (("cuda", "gpu"), ti.gpu, ti.cuda),
        (("cuda", "gpu"), ti.cuda, ti.cuda),
        (("cuda", "gpu"), ti.vulkan, ti.vulkan),
        (("rocm", "gpu"), ti.gpu, ti.amdgpu),
        (("rocm", "gpu"), ti.amdgpu, ti.amdgpu),
        (("tpu",), ti.tpu, ti.tpu),
    ],
)
def test_an_arch_selects_its_platform(machine, names, asked, found):
    machine(*names)
    ti.init(asked, enable_fallback=False)
    assert (ti.cfg.arch, program.current().backend.is_accelerator) == (found, True)


@pytest.mark.parametrize(
    ("names", "asked"), [(("rocm", "gpu"), ti.cuda), (("cuda", "gpu"), ti.amdgpu), (("tpu",), ti.gpu)]
)
def test_an_arch_does_not_take_another_makers_device(machine, names, asked):
    machine(*names)
    with pytest.raises(ti.TaichiRuntimeError, match="finds no GPU"):
        ti.init(asked, enable_fallback=False)


@pytest.mark.parametrize(("asked", "extra"), [(ti.gpu, "taijax[cuda]"), (ti.tpu, "taijax[tpu]")])
def test_the_fall_back_names_what_to_install(machine, capsys, asked, extra):
    machine("cpu")
    ti.init(asked)
    assert (extra in capsys.readouterr().err, ti.cfg.arch) == (True, ti.cpu)


def test_devices_make_the_cpu_an_accelerator(monkeypatch):
    for devices in 1, "all", jax.devices("cpu")[:1]:
        ti.init(ti.cpu, devices=devices)
        assert program.current().backend.is_accelerator
    monkeypatch.setenv("TAIJAX_DEVICES", "1")
    ti.init(ti.cpu)
    assert program.current().backend.is_accelerator


@pytest.mark.parametrize("backend", ["ref", "numpy"])
def test_other_backends_accept_devices(backend):
    ti.init(backend=backend, devices=64)
    assert (ti.cfg.devices, program.current().backend.is_accelerator) == (64, False)


@pytest.mark.parametrize("devices", [0, True, 2.0, "both", [], [0, 1]])
def test_bad_devices_are_refused(devices):
    with pytest.raises(ValueError, match='devices must be a positive count, "all" or a list'):
        ti.init(devices=devices)


def test_devices_that_jax_lacks_leave_the_program_running(monkeypatch):
    ti.init(backend="ref")
    x, [device, *_] = ti.field(int, 1), jax.devices("cpu")
    with pytest.raises(ti.TaichiRuntimeError, match=r"devices=999, but JAX has only.*JAX_NUM_CPU_DEVICES"):
        ti.init(devices=999)
    with pytest.raises(ValueError, match="distinct"):
        ti.init(devices=[device, device])
    monkeypatch.setenv("TAIJAX_DEVICES", "many")
    with pytest.raises(ValueError, match="TAIJAX_DEVICES must be"):
        ti.init()
    assert x[0] == 0
